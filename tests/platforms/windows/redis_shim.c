/* Stands in for the Redis program that PROGRAM names. lend_redis.py runs the real one, and says how. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <winsock2.h>

static void send_line(SOCKET lender, const char *text) {
    send(lender, text, (int)strlen(text), 0);
    send(lender, "\n", 1, 0);
}

int main(int argc, char **argv) {
    const char *setting = getenv("NEARCAST_TEST_LENDER");
    char secret[65], buffer[4096];
    unsigned short port;
    WSADATA version;
    if (!setting || sscanf(setting, "%hu %64s", &port, secret) != 2 || WSAStartup(MAKEWORD(2, 2), &version)) {
        fputs("NEARCAST_TEST_LENDER is not what lend_redis.py wrote\n", stderr);
        return 1;
    }
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    SOCKET lender = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(lender, (struct sockaddr *)&address, sizeof address)) {
        fputs("lend_redis.py is not running\n", stderr);
        return 1;
    }
    sprintf(buffer, "%d", argc + 1);
    send_line(lender, buffer);
    send_line(lender, secret);
    send_line(lender, PROGRAM);
    for (int i = 1; i < argc; i++) send_line(lender, argv[i]);
    DWORD written;
    for (int length; (length = recv(lender, buffer, sizeof buffer, 0)) > 0;)
        WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), buffer, (DWORD)length, &written, NULL);
    return 0;
}
