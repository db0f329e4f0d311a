"""Announces sign-ups as JSON. Run this in one terminal, and signup_listener.py in another."""

import json

import nearcast as redis

r = redis.Redis()
# There is no history: a message reaches only those who have subscribed by then.
r.wait_for_subscribers("signups", timeout=60)
for user in ({"id": 1, "plan": "free"}, {"id": 2, "plan": "team"}):
    deliveries = r.publish("signups", json.dumps(user))
    print(f"User {user['id']} was announced to {deliveries} listener(s)")
