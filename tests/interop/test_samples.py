"""Runs the code samples in the README and the C manual. Each is a whole program.

A sample ends by itself, unless its first line is a comment that names a `subscriber...` file. That one
is started before the `publisher...` sample in its language, and must print a string that the other sends.
"""

import functools
import json
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import nearcast
import pytest
from tools.programs import ROOT, compile_c, run, started

LANGUAGES = ["python", "js", "c", "rust"]


@dataclass
class Sample:
    page: str
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def role(self):
        named = re.match(r"(?:#|//|/\*) *(subscriber|publisher)\w*\.\w+", self.code)
        return named and named[1]

    def command(self, folder):
        def saved(suffix):
            source = folder / f"sample{self.line}{suffix}"
            source.write_text(self.code)
            return source

        match self.language:
            case "python":
                return [sys.executable, "-u", saved(".py")]
            case "js":
                return ["node", saved(".cjs" if "require(" in self.code else ".mjs")]
            case "c":
                return ["stdbuf", "-oL", compile_c(saved(".c"), folder)]
            case "rust":
                return [compile_rust(saved(".rs"))]


def samples_in(page):
    text = (ROOT / page).read_text()
    for block in re.finditer(rf"^```({'|'.join(LANGUAGES)})\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        yield Sample(page, text.count("\n", 0, block.start()) + 1, *block.groups())


SAMPLES = [*samples_in("README.md"), *samples_in("docs/c.md")]


@functools.cache
def rust_library():
    """The build that `make test-rust` makes, so that nothing is compiled again."""
    selection = ["--package=nearcast", "--package=nearcast-ffi", "--features=nearcast/failpoints"]
    reports = run(
        "cargo", "test", "--no-run", "--lib", *selection, "--message-format=json", cwd=ROOT, timeout=None
    )
    files = (file for report in reports.splitlines() for file in json.loads(report).get("filenames", []))
    return next(Path(file) for file in files if re.search(r"/libnearcast-\w+\.rlib$", file))


def compile_rust(source):
    library, program = rust_library(), source.with_suffix("")
    run(
        "rustc",
        "--edition=2024",
        f"--extern=nearcast={library}",
        f"-L{library.parent}",
        source,
        "-o",
        program,
    )
    return program


@pytest.fixture
def project(tmp_path, private_bus):
    """A folder in which Node finds the package."""
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules" / "nearcast").symlink_to(ROOT)
    return tmp_path


def test_the_readme_shows_every_language():
    assert {sample.language for sample in samples_in("README.md")} == set(LANGUAGES)


@pytest.mark.timeout(900)  # Run alone, a Rust sample first builds the crate.
@pytest.mark.parametrize("sample", [sample for sample in SAMPLES if not sample.role], ids=str)
def test_a_sample_runs_to_its_end(sample, project):
    run(*sample.command(project), cwd=project)


@pytest.mark.parametrize("publisher", [sample for sample in SAMPLES if sample.role == "publisher"], ids=str)
def test_a_subscriber_prints_what_its_publisher_sends(publisher, project):
    partners = [sample for sample in SAMPLES if sample.role == "subscriber" and sample.page == publisher.page]
    subscriber = next((sample for sample in partners if sample.language == publisher.language), partners[0])
    # The payload is the last string in the publishing call.
    payload = re.findall(r"""["']([^"']+)["']""", re.search(r"publish\(.*", publisher.code)[0])[-1]
    bus = nearcast.Redis()
    with started(*subscriber.command(project), cwd=project) as reader:
        while not (bus.pubsub_channels() or bus.pubsub_numpat()):
            assert reader.poll() is None
            time.sleep(0.01)
        run(*publisher.command(project), cwd=project)
        assert any(payload in line for line in reader.stdout)


def test_every_subscriber_has_a_publisher():
    def having(role):
        return {(sample.page, sample.language) for sample in SAMPLES if sample.role == role}

    assert having("subscriber") <= having("publisher")
