/* Waits for an entry of the stream "s", or with an argument for a subscriber to the channel "c". */
#include <nearcast.h>
#include <stdio.h>

int main(int argc, char **argv) {
  const char *read[] = {"XREAD", "BLOCK", "0", "STREAMS", "s", "$"};
  nearcast_client *client = NULL;
  (void)argv;
  if (nearcast_connect(NULL, &client)) return 1;
  puts("waiting");
  fflush(stdout);
  if (argc > 1) return nearcast_wait_for_subscribers(client, "c", 1, 1, -1);
  return nearcast_command(client, 6, read, NULL, NULL);
}
