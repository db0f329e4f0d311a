"""One end of tests/tools/exchange.py, which describes the two roles."""

import sys
from pathlib import Path

import nearcast

BINARY_CHANNEL = b"bin\0\xff"

role, *files = sys.argv[1:]
r = nearcast.Redis()
if role == "publish":
    for file in files:
        print(r.publish(BINARY_CHANNEL, Path(file).read_bytes()))
    print(r.publish("grüße", "héllo 世界 🌍"))
else:
    p = r.pubsub(ignore_subscribe_messages=True)
    p.subscribe(BINARY_CHANNEL)
    p.psubscribe("grü*")
    print("ready", flush=True)
    for message in p.listen():
        if message["type"] == "pmessage":
            print(*(message[part].decode() for part in ("pattern", "channel", "data")))
            break
        print(message["channel"].hex(), message["data"].hex())
