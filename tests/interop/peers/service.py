"""One end of test_service_pairs.py, which describes the two roles."""

import sys

import nearcast

r = nearcast.Redis()
if sys.argv[1] == "respond":
    requests = r.requests("grüße")
    print("ready", flush=True)
    for request in requests:
        request.reply(request.data[::-1]) if request.data else request.fail("nichts gehört")
else:
    print(r.request("grüße", b"\0\n\xff").hex())
    try:
        r.request("grüße", "")
    except nearcast.ResponderError as error:
        print(error)
