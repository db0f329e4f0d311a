/* Requests, responders and watchers. */
#include <pthread.h>

#include "check.h"

#define FRAME_BYTES (1 << 20)

/* Answers "fail" and "drop" as they say, and anything else with its first bytes. */
static void *respond(void *responder) {
    nearcast_incoming *request;
    nearcast_status status;
    while ((status = nearcast_responder_receive(responder, -1, &request)) == NEARCAST_OK) {
        size_t len;
        const char *data = nearcast_incoming_data(request, &len);
        if (same(data, len, BYTES("fail"))) {
            OK(nearcast_incoming_fail(request, BYTES("as asked")));
            FAILS(nearcast_incoming_reply(request, NULL, 0), NEARCAST_ERROR_ARGUMENT, "answered already");
        } else if (!same(data, len, BYTES("drop"))) {
            OK(nearcast_incoming_reply(request, data, len < 3 ? len : 3));
        }
        nearcast_incoming_free(request);
    }
    CHECK(status == NEARCAST_CLOSED && !request);
    return NULL;
}

static nearcast_loan *frame(nearcast_client *client) {
    nearcast_loan *loan;
    OK(nearcast_loan_new(client, FRAME_BYTES, &loan));
    memset(nearcast_loan_data(loan), 'f', FRAME_BYTES);
    return loan;
}

static void requests(nearcast_client *client) {
    nearcast_responder *responder;
    nearcast_incoming *request;
    nearcast_reply *reply;
    pthread_t thread;
    size_t len;
    FAILS(nearcast_request(client, BYTES("job"), BYTES("x"), -1, &reply), NEARCAST_ERROR_NO_RESPONDER, "'job'");
    CHECK(!reply && nearcast_wait_for_responders(client, BYTES("job"), 1, 0) == NEARCAST_TIMEOUT);
    OK(nearcast_responder_new(client, BYTES("job"), &responder));
    OK(nearcast_wait_for_responders(client, BYTES("job"), 1, PATIENCE_MS));
    CHECK(nearcast_responder_receive(responder, 0, &request) == NEARCAST_TIMEOUT && !request);

    OK(nearcast_loan_dispatch_and_free(frame(client), BYTES("job")));
    OK(nearcast_responder_receive(responder, PATIENCE_MS, &request));
    CHECK(nearcast_incoming_data(request, &len)[FRAME_BYTES - 1] == 'f' && len == FRAME_BYTES);
    nearcast_incoming_free(request);
    CHECK(nearcast_request(client, BYTES("job"), BYTES("late"), 1, &reply) == NEARCAST_TIMEOUT && !reply);

    CHECK(pthread_create(&thread, NULL, respond, responder) == 0);
    OK(nearcast_dispatch(client, BYTES("job"), NULL, 0));
    OK(nearcast_request(client, BYTES("job"), BYTES("a\0b"), PATIENCE_MS, &reply));
    CHECK(says(reply, BYTES("a\0b")));
    nearcast_reply_free(reply);
    OK(nearcast_loan_request_and_free(frame(client), BYTES("job"), PATIENCE_MS, &reply));
    CHECK(says(reply, BYTES("fff")));
    nearcast_reply_free(reply);
    FAILS(nearcast_request(client, BYTES("job"), BYTES("fail"), -1, &reply), NEARCAST_ERROR_RESPONDER, "as asked");
    FAILS(nearcast_request(client, BYTES("job"), BYTES("drop"), -1, &reply), NEARCAST_ERROR_RESPONDER, "dropped");
    FAILS(nearcast_request(NULL, BYTES("job"), NULL, 0, -1, &reply), NEARCAST_ERROR_ARGUMENT, "`client`");
    OK(nearcast_responder_close(responder));
    CHECK(pthread_join(thread, NULL) == 0);
    nearcast_responder_free(responder);
}

static void expect_count(nearcast_watcher *watcher, uint64_t expected) {
    nearcast_reply *channel;
    uint64_t count;
    OK(nearcast_watcher_receive(watcher, PATIENCE_MS, &channel, &count));
    CHECK(says(channel, BYTES("online:ann")) && count == expected);
    nearcast_reply_free(channel);
}

static void watching(nearcast_client *client) {
    nearcast_subscriber *ann = subscribed_to(client, "online:ann");
    nearcast_watcher *watcher;
    nearcast_reply *channel;
    OK(nearcast_watcher_new(client, BYTES("online:*"), &watcher));
    expect_count(watcher, 1);
    CHECK(nearcast_watcher_receive(watcher, 0, &channel, NULL) == NEARCAST_TIMEOUT);
    nearcast_subscriber_free(ann);
    expect_count(watcher, 0);
    OK(nearcast_watcher_close(watcher));
    CHECK(nearcast_watcher_receive(watcher, -1, &channel, NULL) == NEARCAST_CLOSED);
    nearcast_watcher_free(watcher);
}

int main(int argc, char **argv) {
    nearcast_client *client = connect_to_argument(argc, argv);
    requests(client);
    watching(client);
    nearcast_client_free(client);
    return 0;
}
