"""Presence: each worker subscribes to a channel of its own, and watches the others' come and go.

Start a few in separate terminals, then kill one:

    python presence.py ada
    python presence.py bo
"""

import contextlib
import sys

import nearcast

if len(sys.argv) != 2:
    sys.exit(__doc__)

bus = nearcast.Redis(decode_responses=True)
with bus.pubsub() as online, contextlib.suppress(KeyboardInterrupt):
    online.subscribe(f"online:{sys.argv[1]}")
    for channel, count in bus.watch_channels("online:*"):
        print(repr(channel.removeprefix("online:")), "is here" if count else "is gone", flush=True)
