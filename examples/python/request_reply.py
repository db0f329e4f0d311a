"""A request and its reply. Either side may start first, and any number may serve.

python request_reply.py serve
python request_reply.py ask hello
"""

import sys

import nearcast as redis

r = redis.Redis(decode_responses=True)

match sys.argv[1:]:
    case ["ask", text]:
        r.wait_for_responders("upper", timeout=60)
        print(r.request("upper", text))
    case ["serve"]:
        for request in r.requests("upper"):
            request.reply(request.data.upper())
    case _:
        sys.exit(__doc__)
