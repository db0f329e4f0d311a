/* What the test programs share. Each takes an address as its argument, and exits 0 if it passes. */
#ifndef CHECK_H
#define CHECK_H

#include <nearcast.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <poll.h>
#endif

/* Long enough for Valgrind on a loaded machine: it is there to catch hangs. */
#define PATIENCE_MS 60000

/* A string literal as a pointer and a length. */
#define BYTES(literal) literal, sizeof(literal) - 1

#define CHECK(condition)                                                                             \
    do {                                                                                             \
        if (!(condition)) {                                                                          \
            fprintf(stderr, "%s:%d: not true: %s\nlast error: %s\n", __FILE__, __LINE__, #condition, \
                    nearcast_last_error());                                                          \
            exit(1);                                                                                 \
        }                                                                                            \
    } while (0)

#define OK(call) CHECK((call) == NEARCAST_OK)
#define FAILS(call, status, cause) CHECK((call) == (status) && strstr(nearcast_last_error(), cause))

/* Whether a message's field holds exactly the literal. */
#define HOLDS(field, literal) same(field, field##_len, BYTES(literal))

/* Receives an item, which must be of this kind, into `message`. */
#define EXPECT(subscriber, message, expected) \
    CHECK(nearcast_receive(subscriber, PATIENCE_MS, &message) == NEARCAST_OK && message.kind == (expected))

static inline bool same(const char *bytes, size_t len, const char *expected, size_t expected_len) {
    return bytes && len == expected_len && memcmp(bytes, expected, len) == 0;
}

static inline bool says(const nearcast_reply *reply, const char *expected, size_t expected_len) {
    size_t len;
    const char *bytes = nearcast_reply_string(reply, &len);
    return same(bytes, len, expected, expected_len) && bytes[len] == '\0';
}

static inline bool is_readable(nearcast_fd fd, int timeout_ms) {
#ifdef _WIN32
    return WaitForSingleObject(fd, (DWORD)timeout_ms) == WAIT_OBJECT_0;
#else
    struct pollfd watched = {fd, POLLIN, 0};
    return poll(&watched, 1, timeout_ms) == 1 && watched.revents == POLLIN;
#endif
}

static inline nearcast_client *connect_to_argument(int argc, char **argv) {
    nearcast_client *client;
    CHECK(argc >= 2);
    OK(nearcast_connect(argv[1], &client));
    return client;
}

/* A subscriber to one channel, whose confirmation has been read. */
static inline nearcast_subscriber *subscribed_to(nearcast_client *client, const char *channel) {
    nearcast_subscriber *subscriber;
    nearcast_message message;
    OK(nearcast_subscriber_new(client, &subscriber));
    OK(nearcast_subscribe(subscriber, channel, strlen(channel)));
    EXPECT(subscriber, message, NEARCAST_KIND_SUBSCRIBE);
    return subscriber;
}

#endif
