// The header compiles as C++, and its functions link with C names.
#include <nearcast.h>

#include <cassert>
#include <memory>
#include <string>

int main() {
    nearcast_client *raw;
    assert(nearcast_connect("memory://", &raw) == NEARCAST_OK);
    std::unique_ptr<nearcast_client, decltype(&nearcast_client_free)> client(raw, nearcast_client_free);
    const std::string text = "hello";
    uint64_t receivers = 9;
    assert(nearcast_publish(client.get(), "news", 4, text.data(), text.size(), &receivers) == NEARCAST_OK);
    assert(receivers == 0);
}
