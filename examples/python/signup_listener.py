"""Welcomes each new user. Run this in one terminal, and signup_publisher.py in another."""

import json

import nearcast as redis

pubsub = redis.Redis().pubsub(ignore_subscribe_messages=True)
pubsub.subscribe("signups")
for message in pubsub.listen():
    user = json.loads(message["data"])
    print(f"Welcome, user {user['id']} on the {user['plan']} plan")
