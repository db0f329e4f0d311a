#include <zmq.h>

#include "link.h"

static void *publisher, *subscriber;
static zmq_msg_t message;

static void *open_socket(void *context, int type, size_t size) {
  void *socket = zmq_socket(context, type);
  size_t fitting = (16u << 20) / size;
  int queue = fitting > 100000 ? 100000 : (int)fitting;
  REQUIRE(zmq_setsockopt(socket, ZMQ_SNDHWM, &queue, sizeof queue) == 0);
  REQUIRE(zmq_setsockopt(socket, ZMQ_RCVHWM, &queue, sizeof queue) == 0);
  return socket;
}

static void open_link(const char *folder, const char *outgoing, const char *incoming, size_t size) {
  void *context = zmq_ctx_new();
  char endpoint[256];
  if (outgoing) {
    int on = 1;
    publisher = open_socket(context, ZMQ_XPUB, size);
    snprintf(endpoint, sizeof endpoint, "ipc://%s/%s", folder, outgoing);
    REQUIRE(zmq_setsockopt(publisher, ZMQ_XPUB_NODROP, &on, sizeof on) == 0 && zmq_bind(publisher, endpoint) == 0);
  }
  if (incoming) {
    subscriber = open_socket(context, ZMQ_SUB, size);
    snprintf(endpoint, sizeof endpoint, "ipc://%s/%s", folder, incoming);
    REQUIRE(zmq_setsockopt(subscriber, ZMQ_SUBSCRIBE, "", 0) == 0 && zmq_connect(subscriber, endpoint) == 0);
  }
  zmq_msg_init(&message);
}

static void wait_for_subscription(void) { REQUIRE(!publisher || zmq_msg_recv(&message, publisher, 0) >= 0); }

static void send_block(const char *data, size_t size, int messages, bool is_pipelined) {
  (void)is_pipelined;
  for (int sent = 0; sent < messages; sent++) REQUIRE(zmq_send(publisher, data, size, 0) >= 0);
}

static size_t receive(void) {
  REQUIRE(zmq_msg_recv(&message, subscriber, 0) >= 0);
  return zmq_msg_size(&message);
}

const link_ops libzmq_link = {open_link, wait_for_subscription, send_block, receive, NULL, NULL};
