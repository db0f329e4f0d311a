/* Following a stream, and settling, retrying and closing jobs. */
#include "check.h"

static void add(nearcast_client *client, const char *id) {
    const char *words[] = {"XADD", "q", id, "n", id};
    nearcast_reply *reply;
    OK(nearcast_command(client, 5, words, NULL, &reply));
    nearcast_reply_free(reply);
}

static int64_t count(nearcast_client *client, size_t argc, const char **words) {
    nearcast_reply *reply;
    OK(nearcast_command(client, argc, words, NULL, &reply));
    int64_t number = nearcast_reply_integer(reply);
    nearcast_reply_free(reply);
    return number;
}

static nearcast_entry *expect(nearcast_follower *follower, const char *id, uint64_t attempt) {
    nearcast_entry *entry;
    uint64_t lost = 1;
    size_t len;
    OK(nearcast_follower_next(follower, PATIENCE_MS, &entry, &lost));
    CHECK(lost == 0 && strcmp(nearcast_entry_id(entry), id) == 0 && nearcast_job_attempt(entry) == attempt);
    const char *value = nearcast_entry_field(entry, BYTES("n"), &len);
    CHECK(same(value, len, id, strlen(id)) && nearcast_entry_word(entry, 1, NULL) == value);
    CHECK(!nearcast_entry_word(entry, 2, &len) && len == 0 && !nearcast_entry_field(entry, BYTES("x"), NULL));
    return entry;
}

int main(int argc, char **argv) {
    nearcast_client *client = connect_to_argument(argc, argv);
    nearcast_stream_options *options;
    nearcast_follower *jobs, *follower;
    nearcast_entry *entry, *first, *second;
    uint64_t lost;

    OK(nearcast_stream_options_new(&options));
    OK(nearcast_stream_options_set_max_attempts(options, 3));
    OK(nearcast_stream_options_set_claim_after(options, 3600000));
    OK(nearcast_stream_options_set_consumer(options, BYTES("me")));
    OK(nearcast_stream_options_set_keep(options, false));
    FAILS(nearcast_follow(client, BYTES("q"), options, &follower), NEARCAST_ERROR_ARGUMENT, "only for jobs");
    OK(nearcast_jobs(client, BYTES("q"), options, &jobs));
    nearcast_stream_options_free(options);
    CHECK(nearcast_follower_next(jobs, 10, &entry, NULL) == NEARCAST_TIMEOUT && entry == NULL);

    add(client, "1-0");
    first = expect(jobs, "1-0", 1);
    OK(nearcast_job_retry(first, 0));
    OK(nearcast_job_ack(first));
    nearcast_entry_free(first);
    nearcast_entry_free(expect(jobs, "1-0", 2));
    first = expect(jobs, "1-0", 3);
    add(client, "2-0");
    second = expect(jobs, "2-0", 1);

    /* Jobs outlive their follower. */
    OK(nearcast_follower_close(jobs));
    CHECK(nearcast_follower_next(jobs, -1, &entry, NULL) == NEARCAST_CLOSED);
    nearcast_follower_free(jobs);
    OK(nearcast_job_ack(second));
    OK(nearcast_job_retry(first, -1));
    nearcast_entry_free(first);
    nearcast_entry_free(second);
    CHECK(count(client, 2, (const char *[]){"XLEN", "q"}) == 0);
    CHECK(count(client, 2, (const char *[]){"XLEN", "q:dead"}) == 1);

    OK(nearcast_follow(client, BYTES("q"), NULL, &follower));
    add(client, "3-0");
    add(client, "4-0");
    add(client, "5-0");
    CHECK(count(client, 4, (const char *[]){"XTRIM", "q", "MAXLEN", "2"}) == 1);
    OK(nearcast_follower_next(follower, PATIENCE_MS, &entry, &lost));
    CHECK(entry == NULL && lost == 1);
    entry = expect(follower, "4-0", 0);
    FAILS(nearcast_job_ack(entry), NEARCAST_ERROR_ARGUMENT, "did not come from nearcast_jobs");
    nearcast_entry_free(entry);
    nearcast_follower_free(follower);

    /* In a group, the entry after which no other was asked for comes again. */
    OK(nearcast_stream_options_new(&options));
    OK(nearcast_stream_options_set_after(options, "+"));
    OK(nearcast_stream_options_set_group(options, BYTES("g")));
    FAILS(nearcast_jobs(client, BYTES("q"), options, &jobs), NEARCAST_ERROR_ARGUMENT, "not for jobs");
    for (int member = 0; member < 2; member++) {
        OK(nearcast_follow(client, BYTES("q"), options, &follower));
        nearcast_entry_free(expect(follower, "5-0", 0));
        nearcast_follower_free(follower);
    }
    nearcast_stream_options_free(options);

    FAILS(nearcast_follower_next(NULL, 0, &entry, NULL), NEARCAST_ERROR_ARGUMENT, "`follower` is NULL");
    FAILS(nearcast_job_ack(NULL), NEARCAST_ERROR_ARGUMENT, "`job` is NULL");
    CHECK(*nearcast_entry_id(NULL) == '\0');
    nearcast_follower_free(NULL);
    nearcast_client_free(client);
    return 0;
}
