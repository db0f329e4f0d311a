/* What other threads may do while one receives. */
#include <pthread.h>

#include "check.h"

enum { PUBLISHERS = 3, EACH = 300 };

static nearcast_client *client;
static nearcast_subscriber *sub;

static void *subscribe_and_publish(void *number) {
    int note[2] = {*(int *)number, 0};
    char channel = (char)('a' + note[0]);
    OK(nearcast_subscribe(sub, &channel, 1));
    for (; note[1] < EACH; note[1]++) OK(nearcast_publish(client, &channel, 1, note, sizeof note, NULL));
    return NULL;
}

static void threads_share_a_client_and_a_subscriber(void) {
    pthread_t threads[PUBLISHERS];
    int numbers[PUBLISHERS], next[PUBLISHERS] = {0}, note[2];
    nearcast_message m;

    for (int i = 0; i < PUBLISHERS; i++) {
        numbers[i] = i;
        CHECK(pthread_create(&threads[i], NULL, subscribe_and_publish, &numbers[i]) == 0);
    }
    for (int read = 0; read < PUBLISHERS * EACH;) {
        OK(nearcast_receive(sub, PATIENCE_MS, &m));
        if (m.kind == NEARCAST_KIND_SUBSCRIBE) continue;
        CHECK(m.kind == NEARCAST_KIND_MESSAGE && m.data_len == sizeof note);
        memcpy(note, m.data, sizeof note);
        CHECK(note[1] == next[note[0]]++);
        read++;
    }
    for (int i = 0; i < PUBLISHERS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

static void *receive_for_ever(void *status) {
    nearcast_message m;
    *(nearcast_status *)status = nearcast_receive(sub, -1, &m);
    return NULL;
}

static nearcast_status receive_ended_by(nearcast_status (*end)(const nearcast_subscriber *)) {
    nearcast_status status;
    pthread_t reader;
    CHECK(pthread_create(&reader, NULL, receive_for_ever, &status) == 0);
    /* Most likely lets the reader block first. The result is the same if it does not. */
    poll(NULL, 0, 30);
    OK(end(sub));
    CHECK(pthread_join(reader, NULL) == 0);
    return status;
}

int main(int argc, char **argv) {
    nearcast_message m;
    client = connect_to_argument(argc, argv);
    OK(nearcast_subscriber_new(client, &sub));
    threads_share_a_client_and_a_subscriber();

    CHECK(receive_ended_by(nearcast_interrupt) == NEARCAST_INTERRUPTED);
    OK(nearcast_publish(client, BYTES("a"), BYTES("still here"), NULL));
    EXPECT(sub, m, NEARCAST_KIND_MESSAGE);
    CHECK(receive_ended_by(nearcast_subscriber_close) == NEARCAST_CLOSED);
    /* Each thread has its own last error. */
    CHECK(strcmp(nearcast_last_error(), "") == 0);
    FAILS(nearcast_subscribe(sub, BYTES("a")), NEARCAST_CLOSED, "closed");

    nearcast_subscriber_free(sub);
    nearcast_client_free(client);
    return 0;
}
