"""A request and its reply. Either side may start first, and any number may serve.

python request_reply.py serve
python request_reply.py ask hello
"""

import sys
import uuid

import nearcast as redis

r = redis.Redis(decode_responses=True)


def serve() -> None:
    for _, request in r.follow("requests", after="0", group="servers"):
        reply_to = request["reply_to"]
        # The expiry clears away a reply that no one waits for any more.
        r.pipeline().xadd(reply_to, {"text": request["text"].upper()}).expire(reply_to, 60).execute()


def ask(text: str, timeout_ms: int = 60_000) -> str:
    reply_to = f"reply:{uuid.uuid4()}"
    r.xadd("requests", {"text": text, "reply_to": reply_to}, maxlen=100_000)
    for _, [(_, reply), *_] in r.xread({reply_to: "0"}, block=timeout_ms):
        r.delete(reply_to)
        return str(reply["text"])
    raise TimeoutError("no server answered")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["ask", text]:
            print(ask(text))
        case ["serve"]:
            serve()
        case _:
            sys.exit(__doc__)
