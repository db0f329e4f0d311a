/* Pipelines keep their order and never block. */
#include "check.h"

static void each_request_has_its_own_result(nearcast_client *client, nearcast_pipeline *pipeline) {
    static const char *const echo[] = {"ECHO", "a\0b"}, *const unknown[] = {"NO-SUCH-COMMAND"};
    static const size_t echo_len[] = {4, 3};
    nearcast_subscriber *sub = subscribed_to(client, "ordered");
    const nearcast_reply *reply;
    uint64_t receivers;

    OK(nearcast_pipeline_publish(pipeline, BYTES("ordered"), BYTES("x")));
    OK(nearcast_pipeline_command(pipeline, 1, unknown, NULL));
    OK(nearcast_pipeline_command(pipeline, 2, echo, echo_len));
    OK(nearcast_pipeline_spublish(pipeline, BYTES("ordered"), BYTES("x")));
    CHECK(nearcast_pipeline_pending(pipeline) == 4);
    OK(nearcast_pipeline_receive(pipeline, -1, &reply));
    CHECK(nearcast_reply_type(reply) == NEARCAST_REPLY_INTEGER && nearcast_reply_integer(reply) == 1);
    FAILS(nearcast_pipeline_receive(pipeline, -1, &reply), NEARCAST_ERROR_RESPONSE, "NO-SUCH-COMMAND");
    CHECK(reply == NULL);
    OK(nearcast_pipeline_receive(pipeline, -1, &reply));
    CHECK(says(reply, BYTES("a\0b")));
    OK(nearcast_pipeline_receive(pipeline, -1, &reply));
    CHECK(nearcast_reply_type(reply) == NEARCAST_REPLY_INTEGER && nearcast_reply_integer(reply) == 0);
    CHECK(nearcast_pipeline_receive(pipeline, -1, &reply) == NEARCAST_TIMEOUT);

    for (int i = 0; i < 500; i++) {
        if (i == 200) OK(nearcast_pipeline_command(pipeline, 1, unknown, NULL));
        OK(nearcast_pipeline_publish(pipeline, BYTES("ordered"), BYTES("x")));
    }
    FAILS(nearcast_pipeline_flush(pipeline, -1, &receivers), NEARCAST_ERROR_RESPONSE, "unknown command");
    CHECK(receivers == 200);
    OK(nearcast_pipeline_flush(pipeline, -1, &receivers));
    CHECK(receivers == 300 && nearcast_pipeline_pending(pipeline) == 0);
    nearcast_subscriber_free(sub);
}

static void send_words(nearcast_pipeline *pipeline, const char *first, const char *second) {
    const char *words[2];
    words[0] = first, words[1] = second;
    OK(nearcast_pipeline_command(pipeline, second ? 2 : 1, words, NULL));
}

static void expect_text(nearcast_pipeline *pipeline, const char *text) {
    const nearcast_reply *reply;
    OK(nearcast_pipeline_receive(pipeline, PATIENCE_MS, &reply));
    CHECK(says(reply, text, strlen(text)));
}

static void a_transaction_runs_whole_or_not_at_all(nearcast_client *client, nearcast_pipeline *pipeline) {
    nearcast_subscriber *sub = subscribed_to(client, "whole");
    const nearcast_reply *reply;
    nearcast_message m;

    send_words(pipeline, "ECHO", "before");
    send_words(pipeline, "multi", NULL);
    OK(nearcast_pipeline_publish(pipeline, BYTES("whole"), BYTES("discarded")));
    send_words(pipeline, "DISCARD", NULL);
    send_words(pipeline, "EXEC", NULL);
    CHECK(nearcast_pipeline_pending(pipeline) == 5);
    expect_text(pipeline, "before");
    expect_text(pipeline, "OK");
    expect_text(pipeline, "QUEUED");
    expect_text(pipeline, "OK");
    FAILS(nearcast_pipeline_receive(pipeline, -1, NULL), NEARCAST_ERROR_RESPONSE, "EXEC without MULTI");

    send_words(pipeline, "MULTI", NULL);
    OK(nearcast_pipeline_publish(pipeline, BYTES("whole"), BYTES("aborted")));
    send_words(pipeline, "NO-SUCH-COMMAND", NULL);
    send_words(pipeline, "EXEC", NULL);
    CHECK(nearcast_pipeline_flush(pipeline, -1, NULL) == NEARCAST_ERROR_RESPONSE);
    CHECK(nearcast_pipeline_pending(pipeline) == 0);

    send_words(pipeline, "MULTI", NULL);
    OK(nearcast_pipeline_publish(pipeline, BYTES("whole"), BYTES("kept")));
    send_words(pipeline, "MULTI", NULL);
    send_words(pipeline, "ECHO", "inside");
    send_words(pipeline, "Exec", NULL);
    send_words(pipeline, "ECHO", "after");
    expect_text(pipeline, "OK");
    expect_text(pipeline, "QUEUED");
    FAILS(nearcast_pipeline_receive(pipeline, -1, NULL), NEARCAST_ERROR_RESPONSE, "can not be nested");
    expect_text(pipeline, "QUEUED");
    OK(nearcast_pipeline_receive(pipeline, -1, &reply));
    CHECK(nearcast_reply_integer(nearcast_reply_element(reply, 0)) == 1);
    CHECK(says(nearcast_reply_element(reply, 1), BYTES("inside")) && !nearcast_reply_element(reply, 2));
    expect_text(pipeline, "after");
    EXPECT(sub, m, NEARCAST_KIND_MESSAGE);
    CHECK(HOLDS(m.data, "kept") && nearcast_pipeline_pending(pipeline) == 0);
    nearcast_subscriber_free(sub);
}

/* Together the messages are past half of the mailbox, which makes publishes wait for the reader. */
static void one_loop_sends_and_receives(nearcast_client *client, nearcast_pipeline *pipeline) {
    enum { COUNT = 200 };
    static unsigned char payload[4000];
    nearcast_subscriber *sub = subscribed_to(client, "loop");
    struct pollfd watched[2] = {{0, POLLIN, 0}, {0, POLLIN, 0}};
    nearcast_message m;
    uint64_t receivers, delivered = 0;
    int read = 0;

    OK(nearcast_subscriber_fd(sub, &watched[0].fd));
    OK(nearcast_pipeline_fd(pipeline, &watched[1].fd));
    for (int i = 0; i < COUNT; i++) {
        payload[0] = (unsigned char)i;
        OK(nearcast_pipeline_publish(pipeline, BYTES("loop"), payload, sizeof payload));
    }
    while (read < COUNT || delivered < COUNT) {
        int retry_ms = nearcast_pipeline_retry_ms(pipeline);
        CHECK(poll(watched, 2, retry_ms < 0 ? PATIENCE_MS : retry_ms) > 0 || retry_ms >= 0);
        if (watched[1].revents || retry_ms >= 0) {
            CHECK(nearcast_pipeline_flush(pipeline, 0, &receivers) <= NEARCAST_TIMEOUT);
            delivered += receivers;
        }
        if (watched[0].revents && nearcast_receive(sub, 0, &m) == NEARCAST_OK)
            CHECK(m.kind == NEARCAST_KIND_MESSAGE && (unsigned char)m.data[0] == read++);
    }
    CHECK(delivered == COUNT && nearcast_pipeline_retry_ms(pipeline) == -1);
    nearcast_subscriber_free(sub);
}

int main(int argc, char **argv) {
    nearcast_options *options;
    nearcast_client *client;
    nearcast_pipeline *pipeline;

    CHECK(argc == 2);
    OK(nearcast_options_new(&options));
    OK(nearcast_options_set_mailbox_limit(options, 1 << 20));
    OK(nearcast_connect_with(argv[1], options, &client));
    OK(nearcast_pipeline_new(client, &pipeline));
    each_request_has_its_own_result(client, pipeline);
    a_transaction_runs_whole_or_not_at_all(client, pipeline);
    one_loop_sends_and_receives(client, pipeline);
    nearcast_pipeline_free(pipeline);
    nearcast_client_free(client);
    nearcast_options_free(options);
    return 0;
}
