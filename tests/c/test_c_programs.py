"""Runs the C programs in this folder: linked statically, and linked dynamically under Valgrind."""

import functools
import re
from pathlib import Path

import pytest
from tools.programs import LIB, PREFIX, SHARED, STATIC, compile_c, run
from tools.servers import free_port, redis_server, tls_server

HERE = Path(__file__).parent
# Threads that last as long as the process make their stacks "possibly lost", so that is not counted.
LEAKS = [
    "--leak-check=full",
    "--errors-for-leak-kinds=definite,indirect",
    "--show-leak-kinds=definite,indirect",
]
VALGRIND = ["valgrind", "--quiet", "--error-exitcode=99", "--fair-sched=yes", *LEAKS]
ON_ANY_BUS = [
    "pubsub.c",
    "threads.c",
    "polling.c",
    "pipeline.c",
    "commands.c",
    "loans.c",
    "services.c",
    "jobs.c",
]


@pytest.fixture(scope="module", params=["static", "shared"])
def program(request, tmp_path_factory):
    """Gives the command that runs a source file."""
    libraries, runner = (STATIC, []) if request.param == "static" else (SHARED, VALGRIND)
    folder = tmp_path_factory.mktemp(request.param)
    return functools.cache(lambda source: [*runner, compile_c(HERE / source, folder, libraries)])


@pytest.mark.parametrize("source", [*ON_ANY_BUS, "from_cpp.cc"])
def test_in_memory(program, source):
    run(*program(source), "memory://")


@pytest.mark.parametrize("source", [*ON_ANY_BUS, "errors.c", "serving.c"])
def test_on_the_host_bus(program, source, private_bus, tmp_path):
    run(*program(source), private_bus, cwd=tmp_path)


@pytest.mark.parametrize("source", ON_ANY_BUS)
def test_on_a_server(program, source):
    with redis_server() as server:
        run(*program(source), server.url)


def test_a_second_reading_thread_gets_an_error(tmp_path):
    # Valgrind runs one thread at a time, and would hide the race.
    run(compile_c(HERE / "two_readers.c", tmp_path, STATIC), "memory://")


def test_credentials_and_tls(program, tmp_path, monkeypatch):
    # Valgrind takes the tags that ring's AES-GCM assembly computes for uninitialised.
    monkeypatch.setenv("VALGRIND_OPTS", "--undef-value-errors=no")
    for name in ["server", "client"]:
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        claims = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        run(
            "openssl",
            "req",
            "-x509",
            *key,
            "-subj",
            f"/CN={name}",
            *claims,
            "-out",
            f"{name}.crt",
            cwd=tmp_path,
        )
    port = free_port()
    tls = ["--tls-port", port, "--tls-ca-cert-file", tmp_path / "client.crt"]
    tls += ["--tls-cert-file", tmp_path / "server.crt", "--tls-key-file", tmp_path / "server.key"]
    with redis_server(*tls, "--user", "default", "off", "--user", "app", "on", ">secret", "+@all", "&*"):
        run(*program("secure.c"), f"redis://127.0.0.1:{port}", cwd=tmp_path)


def test_tls_carries_any_length(tmp_path):
    with tls_server(tmp_path) as address:
        run(compile_c(HERE / "lengths.c", tmp_path, STATIC), address)


def test_a_forked_child(program, private_bus):
    # A child never frees what it inherits, which another thread may have left half changed.
    run(*(word for word in program("forking.c") if word not in LEAKS), private_bus)


def test_dlclose_leaves_the_library_loaded(tmp_path):
    run(compile_c(HERE / "unloading.c", tmp_path, ["-ldl"]), LIB / "libnearcast.so")


def test_programs_depend_on_the_soname(tmp_path):
    assert "[libnearcast.so.0]" in run("readelf", "--dynamic", compile_c(HERE / "errors.c", tmp_path))


@pytest.mark.parametrize(
    ("library", "table"), [("libnearcast.so", "--dynamic"), ("libnearcast.a", "--extern-only")]
)
def test_a_library_exports_what_the_header_declares_and_no_more(library, table):
    header = (PREFIX / "include" / "nearcast.h").read_text()
    declared = set(re.findall(r"^\w.*\b(nearcast_\w+)\(", header, re.MULTILINE))
    exported = set(
        re.findall(r"^\w+ \w (\S+)$", run("nm", "--defined-only", table, LIB / library), re.MULTILINE)
    )
    assert "nearcast_publish" in declared
    assert exported == declared
