/* Commands and their replies, which is how C reaches the keys. */
#include "check.h"

#define WORDS(...) sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *), (const char *[]){__VA_ARGS__}, NULL

static void each_kind_of_reply_can_be_read(nearcast_client *client) {
    const char *const set[] = {"SET", "binary", "a\0\xff"};
    const size_t set_len[] = {3, 6, 3};
    nearcast_reply *reply;

    OK(nearcast_command(client, 3, set, set_len, &reply));
    CHECK(nearcast_reply_type(reply) == NEARCAST_REPLY_STATUS && says(reply, BYTES("OK")));
    nearcast_reply_free(reply);
    OK(nearcast_command(client, WORDS("get", "binary"), &reply));
    CHECK(nearcast_reply_type(reply) == NEARCAST_REPLY_STRING && says(reply, BYTES("a\0\xff")));
    nearcast_reply_free(reply);
    OK(nearcast_command(client, WORDS("ECHO", ""), &reply));
    CHECK(says(reply, BYTES("")));
    nearcast_reply_free(reply);
    OK(nearcast_command(client, WORDS("GET", "absent"), &reply));
    CHECK(nearcast_reply_type(reply) == NEARCAST_REPLY_NIL && !nearcast_reply_string(reply, NULL));
    nearcast_reply_free(reply);
    OK(nearcast_command(client, WORDS("DECRBY", "number", "5000000000"), &reply));
    CHECK(nearcast_reply_type(reply) == NEARCAST_REPLY_INTEGER && nearcast_reply_integer(reply) == -5000000000);
    nearcast_reply_free(reply);
    OK(nearcast_command(client, WORDS("KEYS", "bin*"), &reply));
    CHECK(nearcast_reply_length(reply) == 1 && says(nearcast_reply_element(reply, 0), BYTES("binary")));
    nearcast_reply_free(reply);
    OK(nearcast_command(client, WORDS("EVAL", "return redis.call('GET', KEYS[1])", "1", "binary"), &reply));
    CHECK(says(reply, BYTES("a\0\xff")));
    nearcast_reply_free(reply);
    FAILS(nearcast_command(client, WORDS("INCR", "binary"), &reply), NEARCAST_ERROR_RESPONSE,
          "ERR value is not an integer");
    CHECK(reply == NULL);
}

static void a_key_announces_its_expiry_in_its_database(const char *url) {
    nearcast_options *options;
    nearcast_client *client;
    nearcast_subscriber *sub;
    nearcast_message m;

    OK(nearcast_options_new(&options));
    OK(nearcast_options_set_db(options, 3));
    OK(nearcast_connect_with(url, options, &client));
    sub = subscribed_to(client, "__keyevent@3__:expired");
    OK(nearcast_command(client, WORDS("CONFIG", "SET", "notify-keyspace-events", "Ex"), NULL));
    OK(nearcast_command(client, WORDS("SET", "job:1", "x", "PX", "20"), NULL));
    EXPECT(sub, m, NEARCAST_KIND_MESSAGE);
    CHECK(HOLDS(m.data, "job:1"));
    nearcast_subscriber_free(sub);
    nearcast_client_free(client);
    nearcast_options_free(options);
}

static void a_blocked_read_in_a_pipeline_ends_with_an_add(nearcast_client *client) {
    nearcast_pipeline *pipeline;
    const nearcast_reply *reply;

    OK(nearcast_pipeline_new(client, &pipeline));
    OK(nearcast_pipeline_command(pipeline, WORDS("XREAD", "BLOCK", "0", "STREAMS", "s", "0")));
    CHECK(nearcast_pipeline_receive(pipeline, 10, &reply) == NEARCAST_TIMEOUT);
    OK(nearcast_command(client, WORDS("XADD", "s", "7", "name", "value"), NULL));
    OK(nearcast_pipeline_receive(pipeline, -1, &reply));
    reply = nearcast_reply_element(nearcast_reply_element(nearcast_reply_element(reply, 0), 1), 0);
    CHECK(says(nearcast_reply_element(reply, 0), BYTES("7-0")));
    for (int count = 0; count < 1000; count++) OK(nearcast_pipeline_command(pipeline, WORDS("INCR", "many")));
    for (int count = 1; count <= 1000; count++) {
        OK(nearcast_pipeline_receive(pipeline, -1, &reply));
        CHECK(nearcast_reply_integer(reply) == count);
    }
    nearcast_pipeline_free(pipeline);
}

static void stats_describes_the_stream(nearcast_client *client) {
    nearcast_reply *reply;

    OK(nearcast_stats(client, &reply));
    /* Under Valgrind, the first search for streams can run out of time. */
    for (int tries = 0; tries < 100 && strstr(nearcast_reply_string(reply, NULL), "\"streams_partial\":true"); tries++) {
        nearcast_reply_free(reply);
        OK(nearcast_stats(client, &reply));
    }
    CHECK(strstr(nearcast_reply_string(reply, NULL), "\"streams\":[{\"groups\":[],\"length\":1,\"name\":\"s\"}]"));
    nearcast_reply_free(reply);
}

static void memory_cannot_be_durable(void) {
    nearcast_options *options;
    nearcast_client *client;

    OK(nearcast_options_new(&options));
    OK(nearcast_options_set_durable(options, true));
    FAILS(nearcast_connect_with("memory://", options, &client), NEARCAST_ERROR_ARGUMENT, "durable");
    nearcast_options_free(options);
}

int main(int argc, char **argv) {
    nearcast_client *client = connect_to_argument(argc, argv);
    each_kind_of_reply_can_be_read(client);
    a_key_announces_its_expiry_in_its_database(argv[1]);
    a_blocked_read_in_a_pipeline_ends_with_an_add(client);
    stats_describes_the_stream(client);
    memory_cannot_be_durable();
    nearcast_client_free(client);
    return 0;
}
