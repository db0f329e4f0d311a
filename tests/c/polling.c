/* A subscriber's descriptor is level-triggered. */
#include "check.h"

/* Spans several of the batches in which a subscriber takes its messages. */
enum { BURST = 600 };

/* As a poll loop would: one receive for each time that the descriptor is readable. */
static nearcast_message next_by_polling(nearcast_subscriber *sub, nearcast_fd fd) {
    nearcast_message m;
    nearcast_status status;
    do {
        CHECK(is_readable(fd, PATIENCE_MS));
    } while ((status = nearcast_receive(sub, 0, &m)) == NEARCAST_TIMEOUT);
    OK(status);
    return m;
}

static void settle(nearcast_subscriber *sub, nearcast_fd fd) {
    nearcast_message m;
    for (int turns = 0; is_readable(fd, 0); turns++) {
        CHECK(turns < 10);
        CHECK(nearcast_receive(sub, 0, &m) == NEARCAST_TIMEOUT);
    }
}

static void publish_burst(nearcast_client *client) {
    for (int i = 0; i < BURST; i++) OK(nearcast_publish(client, BYTES("burst"), &i, sizeof i, NULL));
}

static void poll_burst(nearcast_subscriber *sub, nearcast_fd fd, int from) {
    for (int i = from; i < BURST; i++) {
        nearcast_message m = next_by_polling(sub, fd);
        CHECK(same(m.data, m.data_len, (const char *)&i, sizeof i));
    }
    settle(sub, fd);
}

int main(int argc, char **argv) {
    nearcast_client *client = connect_to_argument(argc, argv);
    nearcast_subscriber *early, *late;
    nearcast_message m;
    nearcast_fd early_fd, late_fd, again;

    /* One descriptor is made before any subscription, and one with messages already waiting. */
    OK(nearcast_subscriber_new(client, &early));
    OK(nearcast_subscriber_fd(early, &early_fd));
    settle(early, early_fd);
    OK(nearcast_subscribe(early, BYTES("burst")));
    CHECK(next_by_polling(early, early_fd).kind == NEARCAST_KIND_SUBSCRIBE);
    settle(early, early_fd);
    late = subscribed_to(client, "burst");
    publish_burst(client);
    poll_burst(early, early_fd, 0);
    OK(nearcast_subscriber_fd(late, &late_fd));
    poll_burst(late, late_fd, 0);
    OK(nearcast_subscriber_fd(late, &again));
    CHECK(again == late_fd && late_fd != early_fd);

    /* Blocking receives mix with polling, and one subscriber's reads do not silence another. */
    CHECK(nearcast_receive(late, 10, &m) == NEARCAST_TIMEOUT);
    publish_burst(client);
    EXPECT(late, m, NEARCAST_KIND_MESSAGE);
    poll_burst(late, late_fd, 1);
    poll_burst(early, early_fd, 0);

    OK(nearcast_subscriber_close(early));
    CHECK(is_readable(early_fd, PATIENCE_MS) && nearcast_receive(early, 0, &m) == NEARCAST_CLOSED);
    nearcast_subscriber_free(early);
    nearcast_subscriber_free(late);
    nearcast_client_free(client);
    return 0;
}
