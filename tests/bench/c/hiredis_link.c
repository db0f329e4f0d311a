#include <hiredis.h>
#include <string.h>

#include "link.h"

static redisContext *publisher, *subscriber;
static const char *channel;

static redisContext *connect_to(const char *address) {
  int port;
  redisContext *context = sscanf(address, "redis://127.0.0.1:%d", &port) == 1
                              ? redisConnect("127.0.0.1", port)
                              : redisConnectUnix(address + strlen("unix://"));
  REQUIRE(context && !context->err);
  return context;
}

static size_t read_reply(redisContext *context) {
  redisReply *reply;
  REQUIRE(redisGetReply(context, (void **)&reply) == REDIS_OK && reply->type != REDIS_REPLY_ERROR);
  size_t size = reply->elements == 3 ? reply->element[2]->len : 0;
  freeReplyObject(reply);
  return size;
}

static size_t receive(void) { return read_reply(subscriber); }

static void open_link(const char *address, const char *outgoing, const char *incoming, size_t size) {
  (void)size;
  channel = outgoing;
  publisher = connect_to(address);
  if (incoming) {
    subscriber = connect_to(address);
    redisAppendCommand(subscriber, "SUBSCRIBE %s", incoming);
    receive();
  }
}

static void send_block(const char *data, size_t size, int messages, bool is_pipelined) {
  const char *words[] = {"PUBLISH", channel, data};
  const size_t lengths[] = {strlen("PUBLISH"), strlen(channel), size};
  for (int sent = 0; sent < messages; sent++) {
    redisAppendCommandArgv(publisher, 3, words, lengths);
    if (!is_pipelined) read_reply(publisher);
  }
  for (int unread = is_pipelined ? messages : 0; unread > 0; unread--) read_reply(publisher);
}

static void command(int count, const char **words, const size_t *lengths) {
  redisAppendCommandArgv(publisher, count, words, lengths);
}

static void reply(void) { read_reply(publisher); }

const link_ops hiredis_link = {open_link, NULL, send_block, receive, command, reply};
