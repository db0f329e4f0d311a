"""One side of a request benchmark, with a worker's arguments. ../services.py describes the roles."""

import asyncio
import json
import os
import sys
import threading
import time
from itertools import count

library, role, address, name = sys.argv[1:5]
role, number, responders = (int(word) if word.isdigit() else word for word in role.split(":"))
payload, seconds = b"x" * int(sys.argv[5]), float(sys.argv[6])
# A frame is read in place, and only its start comes back.
is_frame, expected = len(payload) > 256, payload[:256]


def nearcast_responder():
    import nearcast

    requests = nearcast.from_url(address).requests(name, copy=not is_frame)
    announce()
    for request in requests:
        request.reply(request.data[:256])


def zmq_responder():
    import zmq

    router = zmq.Context().socket(zmq.ROUTER)
    router.bind(f"ipc://{address}/{name}-{number}")
    announce()
    while True:
        router.send(router.recv(), zmq.SNDMORE)
        router.send(router.recv(copy=False).buffer[:256] if is_frame else router.recv())


async def nats_responder():
    import nats

    async def echo(message):
        await message.respond(message.data)

    link = await nats.connect(address)
    await link.subscribe(name, "responders", echo)
    await link.flush()
    announce()
    await asyncio.Future()


def announce():
    threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
    print("ready\n{}", flush=True)


async def nearcast_caller():
    import nearcast.asyncio

    r = (nearcast.asyncio if is_concurrent else nearcast).from_url(address)

    def lend():
        loan = r.loan(len(payload))
        memoryview(loan)[:256] = expected
        return r.request(name, loan)

    return lend if is_frame else lambda: r.request(name, payload)


async def zmq_caller():
    import zmq.asyncio

    dealer = (zmq.asyncio if is_concurrent else zmq).Context().socket(zmq.DEALER)
    for index in range(responders):
        dealer.connect(f"ipc://{address}/{name}-{index}")
    if not is_concurrent:
        return lambda: (dealer.send(payload, copy=not is_frame), dealer.recv())[1]
    waiting, numbers = {}, count()

    async def hand_out_replies():
        while reply := await dealer.recv():
            waiting.pop(reply[:8]).set_result(reply[8:])

    async def request():
        key = next(numbers).to_bytes(8, "little")
        reply = waiting[key] = asyncio.Future()
        await dealer.send(key + payload)
        return await reply

    request.reader = asyncio.create_task(hand_out_replies())
    return request


async def nats_caller():
    import nats

    link = await nats.connect(address)

    async def request():
        return (await link.request(name, payload, timeout=30)).data

    return request


async def call(connect):
    print("ready", flush=True)
    sys.stdin.readline()
    request, is_awaited, delays = await connect(), is_concurrent or library == "NATS", []

    async def repeat(end, pause=0):
        now = time.perf_counter()
        while now < end:
            if pause:
                time.sleep(pause)
                now = time.perf_counter()
            assert (await request() if is_awaited else request()) == expected
            before, now = now, time.perf_counter()
            delays.append(now - before)

    await repeat(time.perf_counter() + 0.05)
    delays.clear()
    end = time.perf_counter() + seconds
    if role == "call":
        await asyncio.gather(*(repeat(end) for _ in range(number)))
        result = {"value": len(delays) / seconds}
    else:
        await repeat(end, 1 / number)
        delays.sort()
        result = {"value": delays[len(delays) // 2] * 1e6, "p99": delays[len(delays) * 99 // 100] * 1e6}
    print(json.dumps(result), flush=True)
    os._exit(0)


# One at a time, each library uses its blocking client if it has one.
is_concurrent = role == "call" and number > 1
respond, connect = {
    "nearcast": (nearcast_responder, nearcast_caller),
    "pyzmq": (zmq_responder, zmq_caller),
    "NATS": (lambda: asyncio.run(nats_responder()), nats_caller),
}[library]
respond() if role == "respond" else asyncio.run(call(connect))
