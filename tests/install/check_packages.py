"""Installs the last commit in every way that a user can, in empty folders outside the checkout.

It makes several release builds, so `make install-check` runs it and `make test` does not.
"""

import functools
import json
import os
import shutil
import sys

import pytest
from tools import programs
from tools.exchange import PEERS, exchange
from tools.programs import ROOT

pytestmark = pytest.mark.timeout(0)

# A build folder of its own, since cargo would take the clone's artifacts for the working tree's.
BUILDING = {"CARGO_TARGET_DIR": str(ROOT / "target" / "install-check")}
# What make set for this checkout is not what a user has.
USER = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "PYO3_"))}
run = functools.partial(programs.run, timeout=None, env=USER | BUILDING)


def report_size(what, *paths):
    files = [file for path in paths for file in [path, *path.rglob("*")]]
    size = sum(file.stat().st_size for file in files if file.is_file() and not file.is_symlink())
    print(f"\n{what}: {size / 1e6:.1f} MB", end="")


def with_pip(source, folder):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin" / "pip", "install", source)
    [package] = folder.glob("lib/*/site-packages/nearcast")
    assert (package / "py.typed").exists() and (package / "_native.pyi").exists()
    assert list(package.parent.glob("nearcast-*.dist-info/licenses/LICENSE-MIT"))
    assert run(folder / "bin" / "nearcast", "--version").startswith("nearcast ")
    report_size(folder.name, package)
    return [folder / "bin" / "python", shutil.copy(PEERS / "peer.py", folder)]


def with_npm(sources, folder, *, is_file=True):
    folder.mkdir()
    (folder / "package.json").write_text("{}")
    # With no cache and no network, an install fails if it needs anything from a registry.
    alone = ["--offline", "--cache", folder / "cache"] if is_file else []
    run("npm", "install", "--no-audit", *alone, *sources, cwd=folder)
    run("npm", "ci", "--no-audit", *alone, cwd=folder)
    locked = json.loads((folder / "package-lock.json").read_text())["packages"]
    assert list(locked) == ["", "node_modules/nearcast"]
    assert not [key for key in locked["node_modules/nearcast"] if key.lower().endswith("dependencies")]
    modules = folder / "node_modules"
    assert list(modules.glob("nearcast/**/index.d.ts")) and (modules / "nearcast" / "LICENSE-MIT").exists()
    assert run("node", "-p", 'typeof require("nearcast/node-redis").createClient', cwd=folder) == "function\n"
    assert run(modules / ".bin" / "nearcast", "--version").startswith("nearcast ")
    report_size(folder.name, *modules.glob("nearcast*"))
    return ["node", shutil.copy(PEERS / "peer.mjs", folder)]


def with_pkg_config(prefix, program, *, static=False):
    query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, prefix / "lib/pkgconfig/nearcast.pc"]
    flags = run(*query).replace("-lnearcast", "-l:libnearcast.a" if static else "-lnearcast").split()
    run("cc", PEERS / "peer.c", "-o", program, *flags)
    assert ("libnearcast" in run("readelf", "--dynamic", program)) != static
    return [program]


def with_cmake(prefix, folder):
    run("cmake", "-S", ROOT / "tests" / "install", "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    return [[folder / "shared"], [folder / "static"]]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    run("git", "clone", ROOT, clone)
    return clone


@pytest.fixture(scope="module")
def installed(clone, tmp_path_factory):
    """The command of a peer program for each installation."""
    place = tmp_path_factory.mktemp("installed")
    run("make", "dist", f"PYTHON={sys.executable}", cwd=clone)
    run("make", "install", f"PREFIX={place / 'prefix'}", cwd=clone)
    run("npm", "pack", "--pack-destination", place, cwd=clone)
    [wheel] = clone.glob("dist/*.whl")
    [sdist] = clone.glob("dist/nearcast-[0-9]*.tar.gz")
    [c_archive] = clone.glob("dist/nearcast-c-*.tar.gz")
    run("tar", "-xzf", c_archive, cwd=place)
    for name in ["lib/libnearcast.so", "lib/libnearcast.a", "bin/nearcast"]:
        report_size(name, (place / "prefix" / name).resolve())
    return [
        with_pip(wheel, place / "pip-wheel"),
        with_pip(sdist, place / "pip-sdist"),
        with_pip(f"git+file://{clone}", place / "pip-git"),
        with_npm(place.glob("*.tgz"), place / "npm-tarball"),
        with_npm(clone.glob("dist/*.tgz"), place / "npm-release"),
        with_npm([f"git+file://{clone}"], place / "npm-git", is_file=False),
        with_pkg_config(place / "prefix", place / "shared"),
        with_pkg_config(place / "prefix", place / "static", static=True),
        *with_cmake(place / c_archive.name.removesuffix(".tar.gz"), place / "cmake"),
    ]


def test_every_installation_is_heard_by_every_other(installed, private_bus, tmp_path):
    for publisher in installed:
        exchange(publisher, installed, tmp_path)


def test_the_packages_of_several_platforms_merge_into_one(installed, clone, tmp_path):
    [own] = clone.glob("dist/*.tgz")
    run("tar", "-xzf", own, cwd=tmp_path)
    [binary] = tmp_path.glob("package/bindings-node/*.node")
    binary.rename(binary.with_name("nearcast.other.node"))
    run("tar", "-czf", "other.tgz", "package", cwd=tmp_path)
    run(clone / ".github/pack-npm.sh", tmp_path, own, tmp_path / "other.tgz")
    files = run("tar", "-tzf", tmp_path / own.name).split()
    assert sorted(os.path.basename(name) for name in files if name.endswith(".node")) == [
        binary.name,
        "nearcast.other.node",
    ]


def test_the_crate_packages_and_builds_alone(clone):
    run("cargo", "package", "--package", "nearcast", cwd=clone)
    assert "LICENSE-MIT" in run("cargo", "package", "--package", "nearcast", "--list", cwd=clone).split()
