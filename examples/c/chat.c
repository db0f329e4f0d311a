/* A chat in one poll loop. Run it in two terminals: what you type in one shows in both. */
#include <poll.h>
#include <unistd.h>

#include "check.h"

enum { KEYBOARD, INCOMING, OUTGOING };

int main(void) {
    struct pollfd watched[] = {{STDIN_FILENO, POLLIN, 0}, {-1, POLLIN, 0}, {-1, POLLIN, 0}};
    nearcast_client *client;
    nearcast_subscriber *sub;
    nearcast_pipeline *pipeline;
    nearcast_status status;
    nearcast_message m;
    char typed[4096];

    check(nearcast_connect(NULL, &client));
    check(nearcast_subscriber_new(client, &sub));
    check(nearcast_subscribe(sub, "chat", 4));
    check(nearcast_subscriber_fd(sub, &watched[INCOMING].fd));
    check(nearcast_pipeline_new(client, &pipeline));
    check(nearcast_pipeline_fd(pipeline, &watched[OUTGOING].fd));

    while (poll(watched, 3, nearcast_pipeline_retry_ms(pipeline)) >= 0) {
        if (watched[KEYBOARD].revents) {
            ssize_t len = read(STDIN_FILENO, typed, sizeof typed);
            if (len <= 0) break;
            check(nearcast_pipeline_publish(pipeline, "chat", 4, typed, (size_t)len));
        }
        if ((status = nearcast_pipeline_flush(pipeline, 0, NULL)) != NEARCAST_TIMEOUT) check(status);

        while ((status = nearcast_receive(sub, 0, &m)) == NEARCAST_OK)
            if (m.kind == NEARCAST_KIND_MESSAGE) fwrite(m.data, 1, m.data_len, stdout);
        if (status != NEARCAST_TIMEOUT) check(status);
        fflush(stdout);
    }

    check(nearcast_pipeline_flush(pipeline, -1, NULL));
    nearcast_pipeline_free(pipeline);
    nearcast_subscriber_free(sub);
    nearcast_client_free(client);
    return 0;
}
