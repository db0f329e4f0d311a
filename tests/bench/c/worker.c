/* One side of a benchmark: worker LIBRARY ROLE ADDRESS CHANNEL SIZE SECONDS SENDERS.
   Every language's worker takes the same arguments and speaks the same lines; see ../workers.py. */
#include <string.h>
#include <time.h>

#include "link.h"

#define MAX_TRIPS (1 << 22)

static const link_ops *ops;
static bool is_pipelined;
static char *payload;
static size_t size;
static double seconds;
static int senders;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void send_end(void) { ops->send(".", 1, 1, false); }

static void play_send(void) {
  int block = size > 1024 ? (1 << 20) / size : 1000;
  long sent = 0;
  double start = now();
  for (; now() - start < seconds; sent += block) ops->send(payload, size, block, is_pipelined);
  send_end();
  printf("{\"sent\": %ld, \"start\": %f}\n", sent, start);
}

static void play_receive(void) {
  long received = 0;
  for (int ends = 0; ends < senders;) {
    if (ops->receive() == size) received++;
    else ends++;
  }
  printf("{\"received\": %ld, \"end\": %f}\n", received, now());
}

static int ascending(const void *left, const void *right) {
  float a = *(const float *)left, b = *(const float *)right;
  return (a > b) - (a < b);
}

static void play_ping(void) {
  static float trips[MAX_TRIPS];
  size_t count = 0;
  for (double start = now(), before = start; before - start < seconds && count < MAX_TRIPS;) {
    ops->send(payload, size, 1, false);
    ops->receive();
    double after = now();
    trips[count++] = (after - before) * 1e6;
    before = after;
  }
  send_end();
  qsort(trips, count, sizeof *trips, ascending);
  printf("{\"p50\": %f, \"p99\": %f}\n", trips[count / 2], trips[count * 99 / 100]);
}

static void play_echo(void) {
  while (ops->receive() == size) ops->send(payload, size, 1, false);
  puts("{}");
}

int main(int argc, char **argv) {
  REQUIRE(argc == 8);
  const char *library = argv[1], *role = argv[2], *address = argv[3], *channel = argv[4];
  ops = strstr(library, "nearcast") ? &nearcast_link : strstr(library, "hiredis") ? &hiredis_link : &libzmq_link;
  is_pipelined = strstr(library, "pipelined");
  size = strtoul(argv[5], NULL, 10), seconds = atof(argv[6]), senders = atoi(argv[7]);
  payload = memset(malloc(size), 'x', size);

  char back[128];
  snprintf(back, sizeof back, "%s-back", channel);
  const struct {
    const char *name;
    void (*play)(void);
    const char *outgoing, *incoming;
  } roles[] = {{"send", play_send, channel, NULL},
               {"receive", play_receive, NULL, channel},
               {"ping", play_ping, channel, back},
               {"echo", play_echo, back, channel}},
    *chosen = roles;
  while (strcmp(chosen->name, role) != 0) REQUIRE(++chosen < roles + sizeof roles / sizeof *roles);

  ops->open(address, chosen->outgoing, chosen->incoming, size);
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  getchar();
  if (ops->connect) ops->connect();
  chosen->play();
  while (getchar() != EOF) continue;
  return 0;
}
