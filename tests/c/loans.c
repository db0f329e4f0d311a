/* Payloads that are written in place. */
#include <stdint.h>

#include "check.h"

static void expect_filled(nearcast_subscriber *sub, size_t size, char byte) {
    nearcast_message m;
    EXPECT(sub, m, NEARCAST_KIND_MESSAGE);
    CHECK(m.data_len == size && (uintptr_t)m.data % 8 == 0);
    CHECK(m.data[0] == byte && memcmp(m.data, m.data + 1, size - 1) == 0);
}

int main(int argc, char **argv) {
    nearcast_client *client = connect_to_argument(argc, argv);
    nearcast_subscriber *sub = subscribed_to(client, "frames");
    nearcast_loan *loan;
    uint64_t receivers;

    for (size_t size = 9; size < 4 << 20; size *= 8) {
        OK(nearcast_loan_new(client, size, &loan));
        /* A pointer that outlives a publish changes no message. */
        char *data = nearcast_loan_data(loan);
        CHECK((uintptr_t)data % 8 == 0);
        for (char byte = 'a'; byte <= 'b'; byte++) {
            memset(data, byte, size);
            OK(nearcast_loan_publish(loan, BYTES("frames"), &receivers));
            CHECK(receivers == 1);
        }
        memset(data, 'c', size);
        OK(nearcast_loan_publish_and_free(loan, BYTES("frames"), &receivers));
        CHECK(receivers == 1);
        expect_filled(sub, size, 'a');
        expect_filled(sub, size, 'b');
        expect_filled(sub, size, 'c');
    }

    FAILS(nearcast_loan_new(client, (size_t)-1, &loan), NEARCAST_ERROR_TOO_LARGE, "32 MiB");
    CHECK(loan == NULL && nearcast_loan_data(loan) == NULL);
    FAILS(nearcast_loan_publish(NULL, BYTES("frames"), NULL), NEARCAST_ERROR_ARGUMENT, "`loan` is NULL");
    FAILS(nearcast_loan_publish_and_free(NULL, BYTES("frames"), NULL), NEARCAST_ERROR_ARGUMENT, "`loan` is NULL");
    nearcast_loan_free(NULL);

    /* A loan keeps its client's bus. */
    OK(nearcast_loan_new(client, 1 << 20, &loan));
    nearcast_client_free(client);
    memset(nearcast_loan_data(loan), 'z', 1 << 20);
    OK(nearcast_loan_publish(loan, BYTES("frames"), NULL));
    nearcast_loan_free(loan);
    expect_filled(sub, 1 << 20, 'z');
    nearcast_subscriber_free(sub);
    return 0;
}
