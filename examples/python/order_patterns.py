"""Follows every `orders:*` channel with one pattern."""

import nearcast as redis

r = redis.Redis(decode_responses=True)
pubsub = r.pubsub(ignore_subscribe_messages=True)
pubsub.psubscribe("orders:*")

r.publish("orders:new", "A-100")
r.publish("refunds:new", "A-042")  # This one does not match.
r.publish("orders:shipped", "A-100")

# listen() ends when it reads this call's confirmation, which comes after the messages.
pubsub.punsubscribe()
for message in pubsub.listen():
    print(message["channel"], message["data"])
