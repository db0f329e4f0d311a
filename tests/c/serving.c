/* A Redis client reaches the bus through a listener. */
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "check.h"

static void redis_cli_publishes_through_a_port(nearcast_client *client) {
    nearcast_subscriber *sub = subscribed_to(client, "news");
    nearcast_listener *listener, *second;
    nearcast_message m;
    char command[200];

    OK(nearcast_serve(client, NULL, 0, "secret", &listener));
    unsigned port = nearcast_listener_port(listener);
    sprintf(command, "redis://127.0.0.1:%u", port);
    CHECK(strcmp(nearcast_listener_address(listener), command) == 0);
    FAILS(nearcast_serve(client, "127.0.0.1", (uint16_t)port, NULL, &second), NEARCAST_ERROR_IO, "in use");

    sprintf(command, "redis-cli -h 127.0.0.1 -p %u publish news refused", port);
    CHECK(system(command) != -1);
    sprintf(command, "REDISCLI_AUTH=secret redis-cli -h 127.0.0.1 -p %u publish news allowed", port);
    CHECK(system(command) == 0);
    EXPECT(sub, m, NEARCAST_KIND_MESSAGE);
    CHECK(HOLDS(m.data, "allowed"));
    nearcast_listener_free(listener);
    nearcast_subscriber_free(sub);
}

/* Unlike Rust, Python and Node, a C program dies of SIGPIPE by default. */
static void a_client_that_stops_reading_raises_no_signal(nearcast_client *client) {
    static const char request[] = "PUBLISH gone x\r\n";
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "socket"};
    nearcast_subscriber *sub = subscribed_to(client, "gone");
    nearcast_listener *listener;
    nearcast_message m;
    int link = socket(AF_UNIX, SOCK_STREAM, 0);

    FAILS(nearcast_serve_unix(client, NULL, NULL, &listener), NEARCAST_ERROR_ARGUMENT, "`socket_path`");
    OK(nearcast_serve_unix(client, "socket", NULL, &listener));
    CHECK(nearcast_listener_port(listener) == 0);
    CHECK(connect(link, (struct sockaddr *)&address, sizeof address) == 0 && shutdown(link, SHUT_RD) == 0);
    CHECK(write(link, BYTES(request)) > 0);
    EXPECT(sub, m, NEARCAST_KIND_MESSAGE);
    nearcast_listener_free(listener);
    CHECK(access("socket", F_OK) != 0);
    close(link);
    nearcast_subscriber_free(sub);
}

int main(int argc, char **argv) {
    nearcast_client *client = connect_to_argument(argc, argv);
    redis_cli_publishes_through_a_port(client);
    a_client_that_stops_reading_raises_no_signal(client);
    nearcast_client_free(client);
    return 0;
}
