/* Replies and messages from 1 B to 1 MiB arrive, whether the program blocks or polls. */
#include "check.h"

#define LONGEST (1 << 20)

static char data[LONGEST + 1];

/* Each length gets a new connection, whose buffers are the smallest. */
static void echo(const char *url, size_t length) {
    const char *const words[] = {"ECHO", data};
    const size_t lengths[] = {4, length};
    char name[32];
    nearcast_options *options;
    nearcast_client *client;
    nearcast_pipeline *pipeline;
    nearcast_reply *reply;
    const nearcast_reply *polled;
    nearcast_status status;
    int fd;

    snprintf(name, sizeof name, "n%zu", length);
    OK(nearcast_options_new(&options));
    OK(nearcast_options_set_client_name(options, name));
    OK(nearcast_connect_with(url, options, &client));
    OK(nearcast_ping(client));
    OK(nearcast_command(client, 2, words, lengths, &reply));
    CHECK(says(reply, data, length));

    OK(nearcast_pipeline_new(client, &pipeline));
    OK(nearcast_pipeline_fd(pipeline, &fd));
    OK(nearcast_pipeline_command(pipeline, 2, words, lengths));
    while ((status = nearcast_pipeline_receive(pipeline, 0, &polled)) == NEARCAST_TIMEOUT) {
        CHECK(is_readable(fd, PATIENCE_MS));
    }
    OK(status);
    CHECK(says(polled, data, length));

    nearcast_pipeline_free(pipeline);
    nearcast_reply_free(reply);
    nearcast_client_free(client);
    nearcast_options_free(options);
}

int main(int argc, char **argv) {
    nearcast_client *client = connect_to_argument(argc, argv);
    nearcast_subscriber *blocking = subscribed_to(client, "c"), *polling = subscribed_to(client, "c");
    nearcast_message m;
    nearcast_status status;
    int fd;

    OK(nearcast_subscriber_fd(polling, &fd));
    for (size_t length = 1, next; length <= LONGEST; length = next) {
        memset(data, (int)length, length);
        echo(argv[1], length);
        OK(nearcast_publish(client, BYTES("c"), data, length, NULL));
        while ((status = nearcast_receive(polling, 0, &m)) == NEARCAST_TIMEOUT) CHECK(is_readable(fd, PATIENCE_MS));
        OK(status);
        CHECK(same(m.data, m.data_len, data, length));
        EXPECT(blocking, m, NEARCAST_KIND_MESSAGE);
        CHECK(same(m.data, m.data_len, data, length));
        next = length + length / 24 + 1;
        if (length < LONGEST && next > LONGEST) next = LONGEST;
    }
    nearcast_subscriber_free(blocking);
    nearcast_subscriber_free(polling);
    nearcast_client_free(client);
    return 0;
}
