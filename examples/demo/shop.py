"""Places an order once the other two listen, and waits for its receipt."""

import nearcast

r = nearcast.Redis(decode_responses=True)
p = r.pubsub(ignore_subscribe_messages=True)
p.subscribe("receipts")
r.wait_for_subscribers("closing", count=2, timeout=30)

print("Python  publishes to orders:new: 3 teapots", flush=True)
r.publish("orders:new", "3 teapots")
message = next(p.listen())
print(f"Python  hears {message['channel']} by channel: {message['data']}", flush=True)
r.publish("closing", "")
