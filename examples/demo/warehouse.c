/* Ships what has been paid for. */
#include "../c/check.h"

int main(void) {
    nearcast_client *client;
    nearcast_subscriber *sub;
    nearcast_message m;

    check(nearcast_connect(NULL, &client));
    check(nearcast_subscriber_new(client, &sub));
    check(nearcast_psubscribe(sub, "invoices:*", 10));
    check(nearcast_subscribe(sub, "closing", 7));
    do {
        check(nearcast_receive(sub, -1, &m));
        if (m.kind != NEARCAST_KIND_PMESSAGE) continue;
        printf("C       hears %.*s by pattern %.*s: %.*s\n", (int)m.channel_len, m.channel,
               (int)m.pattern_len, m.pattern, (int)m.data_len, m.data);
        printf("C       publishes to orders:shipped: %.*s\n", (int)m.data_len, m.data);
        fflush(stdout);
        check(nearcast_publish(client, "orders:shipped", 14, m.data, m.data_len, NULL));
    } while (m.kind != NEARCAST_KIND_MESSAGE);
    nearcast_subscriber_free(sub);
    nearcast_client_free(client);
    return 0;
}
