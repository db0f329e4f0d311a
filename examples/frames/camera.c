/* Draws grey 1080p frames straight into shared memory. viewer.py reads them there. */
#include <string.h>

#include "../c/check.h"

enum { WIDTH = 1920, HEIGHT = 1080, FRAMES = 30 };

int main(void) {
    nearcast_client *client;
    nearcast_loan *frame;

    check(nearcast_connect(NULL, &client));
    check(nearcast_wait_for_subscribers(client, "frames", 6, 1, 60000));
    for (int brightness = 0; brightness < FRAMES; brightness++) {
        check(nearcast_loan_new(client, WIDTH * HEIGHT, &frame));
        memset(nearcast_loan_data(frame), brightness, WIDTH * HEIGHT);
        check(nearcast_loan_publish_and_free(frame, "frames", 6, NULL));
    }
    check(nearcast_publish(client, "frames", 6, NULL, 0, NULL));
    nearcast_client_free(client);
    return 0;
}
