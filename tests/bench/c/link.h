/* A library, driven the way its users would, in its fastest set-up that loses nothing. */
#ifndef LINK_H
#define LINK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  /* Either channel may be NULL. */
  void (*open)(const char *address, const char *outgoing, const char *incoming, size_t size);
  /* Waits until what is sent will arrive. May be NULL. */
  void (*connect)(void);
  void (*send)(const char *data, size_t size, int messages, bool is_pipelined);
  /* Gives the size of the next message, which by then is in this process's own memory. */
  size_t (*receive)(void);
  /* Queues a command, and reads the oldest reply. Both are NULL for a library that has no keys. */
  void (*command)(int count, const char **words, const size_t *lengths);
  void (*reply)(void);
} link_ops;

extern const link_ops nearcast_link, hiredis_link, libzmq_link;

#define REQUIRE(condition)                                                     \
  do {                                                                         \
    if (!(condition)) {                                                        \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);  \
      exit(1);                                                                 \
    }                                                                          \
  } while (0)

#endif
