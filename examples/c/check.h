/* The examples' error handling: say why, and stop. */
#include <nearcast.h>
#include <stdio.h>
#include <stdlib.h>

static void check(nearcast_status status) {
    if (status == NEARCAST_OK) return;
    fprintf(stderr, "nearcast: %s\n", status == NEARCAST_TIMEOUT ? "timed out" : nearcast_last_error());
    exit(1);
}
