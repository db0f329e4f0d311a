"""The C library cut down for a small device, linked statically, and under Valgrind and ThreadSanitizer."""

import os
import re
import subprocess

import pytest
from tools.programs import PREFIX, ROOT, SHARED, compile_c, run
from tools.servers import PATIENCE, tls_server

PROGRAMS = ROOT / "tests" / "c"
SUPPRESSIONS = PREFIX / "share" / "nearcast"
LACKING = """
#include "check.h"

int main(int argc, char **argv) {
    nearcast_client *client = connect_to_argument(argc, argv), *other;
    nearcast_listener *listener;
    FAILS(nearcast_serve(client, NULL, 0, NULL, &listener), NEARCAST_ERROR_ARGUMENT, "has no listener");
    FAILS(nearcast_connect("redis://127.0.0.1:1", &other), NEARCAST_ERROR_ADDRESS, "has no Redis back end");
    nearcast_client_free(client);
    return 0;
}
"""


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("small")
    run("make", "install", "SMALL=1", "PROFILE=dev", f"PREFIX={prefix}", cwd=ROOT, timeout=None)
    return prefix


def compile_static(source, prefix, folder):
    flags = run("pkg-config", "--static", "--libs", prefix / "lib" / "pkgconfig" / "nearcast.pc").split()
    program = compile_c(source, folder, [f"-I{PROGRAMS}", "-static", *flags])
    assert "no dynamic section" in run("readelf", "--dynamic", program)
    return program


@pytest.mark.timeout(0)
@pytest.mark.parametrize("source", ["pubsub.c", "polling.c", "threads.c", "loans.c"])
def test_the_small_library_has_pub_sub_and_links_with_static(small, source, private_bus, tmp_path):
    program = compile_static(PROGRAMS / source, small, tmp_path)
    run(program, "memory://")
    run(program, private_bus)


def test_the_small_library_has_nothing_else_and_says_so(small, tmp_path):
    def parts(prefix):
        return set(re.findall("mdb_|rustls|event_loop|clap", run("nm", prefix / "lib" / "libnearcast.so")))

    assert parts(PREFIX) >= {"mdb_", "rustls"} and parts(small) == set()
    assert not (small / "bin").exists()
    (tmp_path / "lacking.c").write_text(LACKING)
    run(compile_static(tmp_path / "lacking.c", small, tmp_path), "memory://")


def test_the_full_library_links_with_static(private_bus, tmp_path):
    run(compile_static(PROGRAMS / "commands.c", PREFIX, tmp_path), private_bus)


def reports(*command, **settings):
    done = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=PATIENCE
    )
    return done.stderr if done.returncode != 0 else ""


@pytest.mark.parametrize("source", ["threads.c", "pipeline.c"])
def test_thread_sanitizer_is_quiet_with_the_suppressions(source, private_bus, tmp_path):
    # Its runtime cannot start with every randomised address space.
    command = ["setarch", "-R", compile_c(PROGRAMS / source, tmp_path, [*SHARED, "-fsanitize=thread"])]
    assert reports(*command, private_bus, TSAN_OPTIONS=f"suppressions={SUPPRESSIONS / 'tsan.supp'}") == ""


def test_valgrind_is_quiet_with_the_suppressions(private_bus, tmp_path):
    valgrind = ["valgrind", "--quiet", "--error-exitcode=9", "--fair-sched=yes", "--leak-check=full"]
    suppressed = [*valgrind, f"--suppressions={SUPPRESSIONS / 'valgrind.supp'}", "--num-callers=50"]
    program = compile_c(PROGRAMS / "commands.c", tmp_path)
    assert "possibly lost" in reports(*valgrind, program, "memory://")
    with tls_server(tmp_path) as secure:
        assert [reports(*suppressed, program, url) for url in ["memory://", private_bus, secure]] == [""] * 3
