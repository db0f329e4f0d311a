/* A forked child goes on with the handles that it inherits. */
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static void in_child(nearcast_client *client, nearcast_subscriber *sub, nearcast_pipeline *pipeline) {
    nearcast_message m;
    int fd;

    FAILS(nearcast_pipeline_flush(pipeline, -1, NULL), NEARCAST_ERROR_ARGUMENT, "before a fork");
    OK(nearcast_subscriber_fd(sub, &fd));
    EXPECT(sub, m, NEARCAST_KIND_GAP);
    CHECK(m.count == NEARCAST_LOST_UNKNOWN);
    CHECK(nearcast_receive(sub, 0, &m) == NEARCAST_TIMEOUT);
    OK(nearcast_publish(client, BYTES("to-parent"), BYTES("ready"), NULL));
    do {
        CHECK(is_readable(fd, PATIENCE_MS));
    } while (nearcast_receive(sub, 0, &m) == NEARCAST_TIMEOUT);
    CHECK(HOLDS(m.data, "to both"));
}

static void in_parent(nearcast_client *client, nearcast_subscriber *sub, pid_t child) {
    nearcast_message m;
    uint64_t receivers;
    int status;

    OK(nearcast_publish(client, BYTES("family"), BYTES("to both"), &receivers));
    CHECK(receivers == 2);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    EXPECT(sub, m, NEARCAST_KIND_MESSAGE);
    CHECK(HOLDS(m.data, "to both"));
}

int main(int argc, char **argv) {
    nearcast_client *client = connect_to_argument(argc, argv);
    nearcast_subscriber *sub = subscribed_to(client, "family"), *inbox = subscribed_to(client, "to-parent");
    nearcast_pipeline *pipeline;
    nearcast_message m;
    pid_t child;
    int fd;

    OK(nearcast_subscriber_fd(sub, &fd));
    OK(nearcast_pipeline_new(client, &pipeline));
    CHECK((child = fork()) >= 0);
    if (child == 0) {
        in_child(client, sub, pipeline);
    } else {
        EXPECT(inbox, m, NEARCAST_KIND_MESSAGE);
        in_parent(client, sub, child);
    }
    nearcast_pipeline_free(pipeline);
    nearcast_subscriber_free(inbox);
    nearcast_subscriber_free(sub);
    nearcast_client_free(client);
    return 0;
}
