/* One end of test_service_pairs.py, which describes the two roles. */
#include "../../c/check.h"

static void respond(nearcast_client *client) {
    nearcast_responder *responder;
    OK(nearcast_responder_new(client, BYTES("grüße"), &responder));
    puts("ready");
    fflush(stdout);
    for (;;) {
        nearcast_incoming *request;
        char reversed[16];
        size_t len;
        OK(nearcast_responder_receive(responder, -1, &request));
        const char *data = nearcast_incoming_data(request, &len);
        CHECK(len <= sizeof reversed);
        for (size_t i = 0; i < len; i++) reversed[i] = data[len - 1 - i];
        OK(len ? nearcast_incoming_reply(request, reversed, len)
               : nearcast_incoming_fail(request, BYTES("nichts gehört")));
        nearcast_incoming_free(request);
    }
}

int main(int argc, char **argv) {
    nearcast_client *client;
    nearcast_reply *reply;
    size_t len;
    CHECK(argc == 2);
    OK(nearcast_connect(NULL, &client));
    if (strcmp(argv[1], "respond") == 0) respond(client);
    OK(nearcast_request(client, BYTES("grüße"), BYTES("\0\n\xff"), PATIENCE_MS, &reply));
    const char *data = nearcast_reply_string(reply, &len);
    for (size_t i = 0; i < len; i++) printf("%02x", (unsigned char)data[i]);
    CHECK(nearcast_request(client, BYTES("grüße"), NULL, 0, PATIENCE_MS, &reply) == NEARCAST_ERROR_RESPONDER);
    printf("\n%s\n", nearcast_last_error());
    return 0;
}
