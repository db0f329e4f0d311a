/* Reads a price feed on a background thread, and stops that thread cleanly. */
#include <pthread.h>
#include <string.h>

#include "check.h"

static void *print_prices(void *sub) {
    nearcast_message m;
    nearcast_status status;
    while ((status = nearcast_receive(sub, -1, &m)) == NEARCAST_OK) {
        if (m.kind == NEARCAST_KIND_PMESSAGE)
            printf("%.*s = %.*s\n", (int)m.channel_len, m.channel, (int)m.data_len, m.data);
        else if (m.kind == NEARCAST_KIND_GAP)
            puts("some prices were missed");
        else if (m.kind == NEARCAST_KIND_PUNSUBSCRIBE)
            return NULL;
    }
    check(status);
    return NULL;
}

int main(void) {
    const char *ticks[][2] = {{"prices:tea", "4.20"}, {"prices:rice", "1.15"}, {"prices:tea", "4.25"}};
    nearcast_client *client;
    nearcast_subscriber *sub;
    pthread_t reader;

    check(nearcast_connect(NULL, &client));
    check(nearcast_subscriber_new(client, &sub));
    check(nearcast_psubscribe(sub, "prices:*", 8));
    if (pthread_create(&reader, NULL, print_prices, sub) != 0) return 1;

    for (size_t i = 0; i < sizeof ticks / sizeof *ticks; i++)
        check(nearcast_publish(client, ticks[i][0], strlen(ticks[i][0]), ticks[i][1], strlen(ticks[i][1]), NULL));

    /* The confirmation queues behind the prices, so the reader sees them all before it stops. */
    check(nearcast_punsubscribe(sub, NULL, 0));
    pthread_join(reader, NULL);
    nearcast_subscriber_free(sub);
    nearcast_client_free(client);
    return 0;
}
