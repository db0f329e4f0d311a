"""Reads the frames of camera.c as numpy arrays, in the memory in which they were drawn."""

from collections.abc import Iterator

import nearcast
import numpy
from numpy.typing import NDArray


def frames() -> Iterator[NDArray[numpy.uint8]]:
    with nearcast.Redis().pubsub(ignore_subscribe_messages=True, copy=False) as subscriber:
        subscriber.subscribe("frames")
        for message in subscriber.listen():
            if not message["data"]:
                return
            yield numpy.frombuffer(message["data"], numpy.uint8).reshape(1080, 1920)


if __name__ == "__main__":
    for frame in frames():
        print("brightness", frame.mean())
