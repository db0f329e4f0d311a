#include <nearcast.h>
#include <string.h>

#include "link.h"

static nearcast_client *client;
static nearcast_pipeline *pipeline;
static nearcast_subscriber *subscriber;
static const char *channel;

static size_t receive(void) {
  nearcast_message message;
  REQUIRE(nearcast_receive(subscriber, -1, &message) == NEARCAST_OK && message.kind != NEARCAST_KIND_GAP);
  return message.data_len;
}

static void open_link(const char *address, const char *outgoing, const char *incoming, size_t size) {
  (void)size;
  channel = outgoing;
  REQUIRE(nearcast_connect(address, &client) == NEARCAST_OK && nearcast_ping(client) == NEARCAST_OK);
  REQUIRE(nearcast_pipeline_new(client, &pipeline) == NEARCAST_OK);
  if (incoming) {
    REQUIRE(nearcast_subscriber_new(client, &subscriber) == NEARCAST_OK);
    REQUIRE(nearcast_subscribe(subscriber, incoming, strlen(incoming)) == NEARCAST_OK);
    receive();
  }
}

static void send_block(const char *data, size_t size, int messages, bool is_pipelined) {
  size_t length = strlen(channel);
  uint64_t receivers;
  for (int sent = 0; sent < messages; sent++) {
    REQUIRE((is_pipelined ? nearcast_pipeline_publish(pipeline, channel, length, data, size)
                          : nearcast_publish(client, channel, length, data, size, &receivers)) == NEARCAST_OK);
  }
  REQUIRE(!is_pipelined || nearcast_pipeline_flush(pipeline, -1, &receivers) == NEARCAST_OK);
}

static void command(int count, const char **words, const size_t *lengths) {
  REQUIRE(nearcast_pipeline_command(pipeline, (size_t)count, words, lengths) == NEARCAST_OK);
}

static void reply(void) {
  const nearcast_reply *taken;
  REQUIRE(nearcast_pipeline_receive(pipeline, -1, &taken) == NEARCAST_OK);
}

const link_ops nearcast_link = {open_link, NULL, send_block, receive, command, reply};
