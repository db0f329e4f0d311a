"""Runs every sample in the manual. "The manual" in docs/testing.md has the rules for writing one."""

import functools
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import nearcast
import pytest
from tools.manual import PAGES, samples_in, text_of
from tools.programs import PREFIX, ROOT, compile_c, run, started
from tools.servers import PATIENCE

NOT_PROGRAMS = {"", "text", "json", "yaml", "toml", "ini"}
# Creating a client checks the address that a shell sample has set, and contacts no server.
CHECK_ADDRESS = "python -c 'import nearcast; nearcast.Redis()'"
# As `ip link set lo up` does, with SIOCSIFFLAGS.
LOOPBACK_UP = (
    "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sh22x', b'lo', 1))"
)


def runner_of(sample):
    """What runs the sample in place of the tests that take any page. Make commands speak for themselves."""
    return sample.run_by or (re.fullmatch(r"(make .*\n)+", sample.code) and sample.code)


def role_of(sample):
    named = re.match(r"(?:#|//|/\*) *(subscriber|publisher)\w*\.\w+", sample.code)
    return named and named[1]


PROGRAMS = [sample for page in PAGES for sample in samples_in(page) if sample.language not in NOT_PROGRAMS]
SAMPLES = [sample for sample in PROGRAMS if not runner_of(sample)]
ALONE = [sample for sample in SAMPLES if not role_of(sample) and sample.language != "console"]


def command_for(sample, folder):
    def saved(suffix):
        source = folder / f"sample{sample.line}{suffix}"
        source.write_text(sample.code)
        return source

    match sample.language:
        case "python":
            return [sys.executable, "-u", saved(".py")]
        case "js":
            return ["node", saved(".cjs" if "require(" in sample.code else ".mjs")]
        case "c":
            return ["stdbuf", "-oL", compile_c(saved(".c"), folder)]
        case "rust":
            return [compile_rust(saved(".rs"))]
        case "sh":
            return shell(sample.code + CHECK_ADDRESS)
    pytest.fail(f"no test runs the {sample.language} sample at {sample}: see docs/testing.md")


def shell(script):
    return ["bash", "-aeo", "pipefail", "-c", script]


@functools.cache
def rust_libraries():
    """From the build that `make test-rust` makes, so that nothing is compiled again."""
    selection = ["--package=nearcast", "--package=nearcast-ffi", "--features=nearcast/failpoints"]
    reports = run(
        "cargo", "test", "--no-run", "--lib", *selection, "--message-format=json", cwd=ROOT, timeout=None
    )
    files = (file for report in reports.splitlines() for file in json.loads(report).get("filenames", []))
    found = (re.fullmatch(r".*/lib(nearcast|tokio)-\w+\.rlib", file) for file in files)
    return {library[1]: Path(library[0]) for library in found if library}


def compile_rust(source):
    libraries, program = rust_libraries(), source.with_suffix("")
    externs = [f"--extern={name}={library}" for name, library in libraries.items()]
    run("rustc", "--edition=2024", *externs, f"-L{libraries['nearcast'].parent}", source, "-o", program)
    return program


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty current folder, in which the command and the packages are found."""
    folder = tmp_path / "app"
    (folder / "node_modules").mkdir(parents=True)
    (folder / "node_modules" / "nearcast").symlink_to(ROOT)
    (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", f"{PREFIX / 'bin'}:{Path(sys.executable).parent}", prepend=":")
    return folder


@pytest.fixture
def host(project, monkeypatch):
    """What to put before a command to give it its own buses and ports, and no network."""
    monkeypatch.delenv("NEARCAST_URL", raising=False)
    mounts = "for folder in /dev/shm /run /var/lib; do mount -t tmpfs tmpfs $folder; done"
    set_up = shell(f'{mounts}; python -c "{LOOPBACK_UP}"; echo ready; exec sleep infinity')
    with started("unshare", "--map-root-user", "--mount", "--net", *set_up) as holder:
        assert holder.stdout.readline() == "ready\n"
        spaces = ["--user", "--mount", "--net", "--preserve-credentials"]
        yield ["nsenter", f"--target={holder.pid}", *spaces, f"--wd={project}"]


@contextmanager
def in_terminal(command):
    """Yields the process and its screen. What it has started ends with the block too."""
    screen, terminal = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with open(screen) as output, subprocess.Popen(command, start_new_session=True, **streams) as process:
        os.close(terminal)
        try:
            yield process, output
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_the_readme_shows_every_language():
    assert {sample.language for sample in samples_in("README.md")} >= {"python", "js", "c", "rust"}


@pytest.mark.timeout(900)  # Run alone, a Rust sample first builds the crate.
@pytest.mark.parametrize("sample", ALONE, ids=str)
def test_a_sample_runs_to_its_end(sample, project, host):
    run(*host, *command_for(sample, project))


@pytest.mark.parametrize("sample", [sample for sample in SAMPLES if sample.language == "console"], ids=str)
def test_commands_print_what_a_transcript_shows(sample, host):
    with ExitStack() as terminals:
        later = []
        assert sample.code.startswith("$ ")
        for step in re.split(r"^\$ ", sample.code, flags=re.MULTILINE)[1:]:
            command, *lines = step.splitlines(keepends=True)
            process, screen = terminals.enter_context(in_terminal([*host, *shell(command)]))
            if lines:
                assert screen.readline() == lines[0]
            else:
                assert process.wait(PATIENCE) == 0
            later += [(screen, line) for line in lines[1:]]
        for screen, line in later:
            assert screen.readline() == line


@pytest.mark.parametrize("publisher", [one for one in SAMPLES if role_of(one) == "publisher"], ids=str)
def test_a_subscriber_prints_what_its_publisher_sends(publisher, project, private_bus):
    partners = [one for one in SAMPLES if role_of(one) == "subscriber" and one.page == publisher.page]
    subscriber = next((sample for sample in partners if sample.language == publisher.language), partners[0])
    # The payload is the last string in the publishing call.
    payload = re.findall(r"""["']([^"']+)["']""", re.search(r"publish\(.*", publisher.code)[0])[-1]
    bus = nearcast.Redis()
    with started(*command_for(subscriber, project)) as reader:
        while not (bus.pubsub_channels() or bus.pubsub_numpat()):
            assert reader.poll() is None
            time.sleep(0.01)
        run(*command_for(publisher, project))
        assert any(payload in line for line in reader.stdout)


def test_every_subscriber_has_a_publisher():
    def having(role):
        return {(sample.page, sample.language) for sample in SAMPLES if role_of(sample) == role}

    assert having("subscriber") <= having("publisher")


@pytest.mark.parametrize("sample", [sample for sample in PROGRAMS if runner_of(sample)], ids=str)
def test_what_a_sample_names_as_its_runner_exists(sample):
    runner = runner_of(sample)
    if runner.startswith("make "):
        known = re.search(r"^\.PHONY:((?:.*\\\n)*.*)", text_of("Makefile"), re.MULTILINE)[1].split()
        words = shlex.split(runner, comments=True)
        assert {word for word in words if "=" not in word} <= {"make", *known}
    else:
        test = text_of(runner)
        assert Path(sample.page).name in test or sample.code in test, f"{runner} does not have the sample"


def script_with(words, page):
    """One of the shell samples that need something first, which the tests below provide."""
    [script] = (sample.code for sample in samples_in(page) if words in sample.code)
    return script


def test_the_command_publishes_an_argument_a_log_and_a_file(project, private_bus):
    (project / "app.log").write_text("started\n")
    (project / "logo.png").write_bytes(b"\x89PNG\r\n")
    reader = nearcast.Redis().pubsub()
    reader.psubscribe("*")
    assert reader.get_message(timeout=PATIENCE)["type"] == "psubscribe"
    lines = script_with("tail -f", "docs/command-line.md").splitlines()
    for line, data in zip(lines, [b"42", b"started", b"\x89PNG\r\n"], strict=True):
        with in_terminal(shell(line)):
            assert reader.get_message(timeout=PATIENCE)["data"] == data


def test_metrics_reach_the_collectors_folder(host):
    set_up = "mkdir /var/lib/node_exporter; nearcast publish a b\n"
    script = script_with("node_exporter", "docs/command-line.md")
    assert "# TYPE nearcast_" in run(*host, *shell(f"{set_up}{script}cat /var/lib/node_exporter/*.prom"))


def test_a_group_can_write_to_the_shared_bus(host):
    # The test is root on its host, which has no other group.
    script = script_with("sudo install", "docs/operations.md").replace("sudo ", "").replace("-g app", "-g 0")
    assert run(*host, *shell(f"{script}nearcast publish a b; stat -c %a /run/app-bus/arena")) == "0\n660\n"


def test_a_backup_holds_the_keys(host, tmp_path):
    script = script_with("backups", "docs/operations.md").replace("/var/lib", str(tmp_path))
    fill = "python -c 'import nearcast; nearcast.Redis().set(1, 2)'\n"
    run(*host, *shell(fill + script))
    [backup] = (tmp_path / "backups").iterdir()
    assert nearcast.from_url(f"local://{backup}").get(1) == b"2"


def test_cargo_adds_the_crate(project, host):
    script = script_with("cargo add", "docs/installing.md").replace("/path/to/nearcast", str(ROOT))
    run(*host, *shell(f"CARGO_NET_OFFLINE=true; cargo init --vcs none\n{script}"))
    assert re.search(r'^nearcast = .*path = ".*/core"', (project / "Cargo.toml").read_text(), re.MULTILINE)
