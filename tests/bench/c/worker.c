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

/* Pipelines of 100 commands, whose word at `key_at`, unless that is 0, is one of 10,000 keys. */
static void play_commands(int count, const char **words, int key_at) {
  size_t lengths[16];
  char key[16];
  long done = 0;
  double start = now();
  if (key_at) words[key_at] = key;
  for (; now() - start < seconds; done += 100) {
    for (int sent = 0; sent < 100; sent++) {
      snprintf(key, sizeof key, "user:%d", rand() % 10000);
      for (int at = 0; at < count; at++) lengths[at] = words[at] == payload ? size : strlen(words[at]);
      ops->command(count, words, lengths);
    }
    for (int read = 0; read < 100; read++) ops->reply();
  }
  double rate = done / (now() - start);
  ops->command(1, (const char *[]){"FLUSHDB"}, (size_t[]){strlen("FLUSHDB")});
  ops->reply();
  printf("{\"value\": %f}\n", rate);
}

static void play_set(void) { play_commands(3, (const char *[]){"SET", NULL, payload}, 1); }

static void play_xadd(void) {
  const char *words[] = {"XADD", "bench", "MAXLEN", "~", "10000", "*", "kind", "order", "body", payload};
  play_commands(sizeof words / sizeof *words, words, 0);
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
               {"SET", play_set, NULL, NULL},
               {"XADD", play_xadd, NULL, NULL},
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
