/* Credentials and TLS reach a server. It runs beside server.crt, and client.crt and client.key. */
#include "check.h"

static nearcast_status ping_with(const char *url, const nearcast_options *options) {
    nearcast_client *client;
    OK(nearcast_connect_with(url, options, &client));
    nearcast_status status = nearcast_ping(client);
    nearcast_client_free(client);
    return status;
}

int main(int argc, char **argv) {
    const char *const get_name[] = {"CLIENT", "GETNAME"}, *const stall[] = {"CLIENT", "PAUSE", "60000", "WRITE"};
    const char *const stall_all[] = {"CLIENT", "PAUSE", "60000", "ALL"};
    const char *url = argv[1];
    nearcast_options *options;
    nearcast_client *client;
    nearcast_reply *name;

    CHECK(argc == 2);
    OK(nearcast_options_new(&options));
    OK(nearcast_options_set_connect_timeout(options, PATIENCE_MS));
    OK(nearcast_options_set_heartbeat(options, PATIENCE_MS));
    OK(nearcast_options_set_username(options, "app"));
    OK(nearcast_options_set_password(options, "wrong"));
    OK(nearcast_options_set_tls(options, "server.crt", "client.crt", "client.key"));
    CHECK(ping_with(url, options) == NEARCAST_ERROR_AUTHENTICATION);
    OK(nearcast_options_set_password(options, "secret"));
    OK(ping_with(url, options));

    OK(nearcast_options_set_tls(options, "client.crt", "client.crt", "client.key"));
    FAILS(ping_with(url, options), NEARCAST_ERROR_CONNECTION, "certificate");
    OK(nearcast_options_set_tls_insecure(options));
    OK(nearcast_options_set_client_name(options, "from-c"));
    OK(nearcast_connect_with(url, options, &client));
    OK(nearcast_command(client, 2, get_name, NULL, &name));
    CHECK(says(name, BYTES("from-c")));
    OK(nearcast_command(client, 4, stall, NULL, NULL));
    nearcast_reply_free(name);
    nearcast_client_free(client);

    OK(nearcast_options_set_response_timeout(options, 50));
    OK(nearcast_connect_with(url, options, &client));
    CHECK(nearcast_publish(client, BYTES("a"), BYTES("b"), NULL) == NEARCAST_ERROR_SERVER_TIMEOUT);
    nearcast_client_free(client);

    OK(nearcast_options_set_response_timeout(options, 2000));
    OK(nearcast_connect_with(url, options, &client));
    OK(nearcast_command(client, 4, stall_all, NULL, NULL));
    CHECK(nearcast_wait_for_subscribers(client, BYTES("a"), 1, -1) == NEARCAST_ERROR_SERVER_TIMEOUT);
    nearcast_client_free(client);
    nearcast_options_free(options);
    return 0;
}
