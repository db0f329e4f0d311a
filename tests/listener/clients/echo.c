/* With hiredis: answers one message, and prints who got the answer. */

#include <sys/time.h>

#include <hiredis.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    redisContext *subscriber = redisConnect("127.0.0.1", atoi(argv[1]));
    redisContext *publisher = redisConnect("127.0.0.1", atoi(argv[1]));
    void *received = NULL;
    if (!redisCommand(subscriber, "SUBSCRIBE ask") || redisGetReply(subscriber, &received) != REDIS_OK) return 1;

    const redisReply *question = ((redisReply *)received)->element[2];
    const redisReply *count = redisCommand(publisher, "PUBLISH answer %b", question->str, question->len);
    if (!count) return 1;
    printf("%lld\n", count->integer);
    return 0;
}
