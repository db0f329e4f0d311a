/* One end of tests/tools/exchange.py, which describes the two roles. */
#include <inttypes.h>

#include "../../c/check.h"

#define BINARY_CHANNEL "bin\0\xff"

static void publish(nearcast_client *client, char **paths) {
    static char data[2 << 20];
    uint64_t receivers;
    for (; *paths; paths++) {
        FILE *file = fopen(*paths, "rb");
        CHECK(file);
        size_t len = fread(data, 1, sizeof data, file);
        fclose(file);
        OK(nearcast_publish(client, BYTES(BINARY_CHANNEL), data, len, &receivers));
        printf("%" PRIu64 "\n", receivers);
    }
    OK(nearcast_publish(client, BYTES("grüße"), BYTES("héllo 世界 🌍"), &receivers));
    printf("%" PRIu64 "\n", receivers);
}

static void print_hex(const char *bytes, size_t len, char then) {
    for (size_t i = 0; i < len; i++) printf("%02x", (unsigned char)bytes[i]);
    putchar(then);
}

static void subscribe(nearcast_client *client) {
    nearcast_subscriber *sub;
    nearcast_message m;
    OK(nearcast_subscriber_new(client, &sub));
    OK(nearcast_subscribe(sub, BYTES(BINARY_CHANNEL)));
    OK(nearcast_psubscribe(sub, BYTES("grü*")));
    puts("ready");
    fflush(stdout);
    do {
        OK(nearcast_receive(sub, PATIENCE_MS, &m));
        if (m.kind != NEARCAST_KIND_MESSAGE) continue;
        print_hex(m.channel, m.channel_len, ' ');
        print_hex(m.data, m.data_len, '\n');
    } while (m.kind != NEARCAST_KIND_PMESSAGE);
    printf("%.*s %.*s %.*s\n", (int)m.pattern_len, m.pattern, (int)m.channel_len, m.channel, (int)m.data_len,
           m.data);
    nearcast_subscriber_free(sub);
}

int main(int argc, char **argv) {
    nearcast_client *client;
    CHECK(argc >= 2);
    OK(nearcast_connect(NULL, &client));
    if (strcmp(argv[1], "publish") == 0)
        publish(client, argv + 2);
    else
        subscribe(client);
    nearcast_client_free(client);
    return 0;
}
