"""Runs Redis on Linux for tests on Windows, which has no build of it.

`redis_shim.c`, under the name redis-server.exe or redis-cli.exe, connects here and sends a secret, its name
and its arguments. It gets the program's output, and the program is killed when the shim goes.

Usage: lend_redis.py FILE, to which the port and the secret are written once it listens.
"""

import os
import secrets
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

PROGRAMS = {"redis-server", "redis-cli"}
# Their values are Windows paths.
DROPPED = {"--unixsocket", "--dir"}
SECRET = secrets.token_hex(16)


class Loan(socketserver.StreamRequestHandler):
    def handle(self):
        words = [self.rfile.readline().decode().rstrip("\n") for _ in range(int(self.rfile.readline()))]
        secret, name, *arguments = words
        if not secrets.compare_digest(secret, SECRET) or name not in PROGRAMS:
            return
        pairs = zip(["", *arguments], arguments, strict=False)
        kept = [word for before, word in pairs if not {before, word} & DROPPED]
        streams = {"stdin": subprocess.DEVNULL, "stdout": self.request, "stderr": self.request}
        with tempfile.TemporaryDirectory() as folder:
            program = subprocess.Popen([name, *kept], cwd=folder, **streams)
            threading.Thread(target=self.hang_up_after, args=[program], daemon=True).start()
            with suppress(OSError):
                self.request.recv(1)
            program.kill()
            program.wait()

    def hang_up_after(self, program):
        program.wait()
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_WR)


with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Loan) as server:
    draft = Path(f"{sys.argv[1]}.draft")
    draft.write_text(f"{server.server_address[1]} {SECRET}")
    os.replace(draft, sys.argv[1])
    server.serve_forever()
