"""Times nearcast beside its peers and prints Markdown tables. `make bench` sets it up and runs it."""

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import servers
from cases import GROUPS, Setting
from report import HEADER, Outcome, chart
from workers import C_WORKER, HERE, ROOT

CHARTED = re.compile(r"\w+, (64 B|16 KiB)")


def build_c_worker():
    peers = subprocess.check_output(["pkg-config", "--cflags", "--libs", "libzmq", "hiredis"], text=True)
    C_WORKER.parent.mkdir(exist_ok=True)
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "include", "-o", C_WORKER]
    libraries = [ROOT / "target" / "release" / "libnearcast.a", *peers.split(), "-lm", "-lpthread", "-ldl"]
    subprocess.run(["cc", *flags, *(HERE / "c").glob("*.c"), *libraries], check=True)


def measure(case, rounds, seconds):
    """Contenders take turns within each round, so that a drifting machine affects them alike."""
    contenders = [case.ours, *case.peers]
    return Outcome(case, [[case.measure(each, seconds) for each in contenders] for _ in range(rounds)])


def run(setting, options):
    outcomes = []
    for title, group in GROUPS.items():
        cases = [case for case in group(setting) if re.search(options.only, f"{title}: {case.name}")]
        if cases:
            print(f"\n### {title}\n\n{HEADER}", flush=True)
        for case in cases:
            outcomes.append(measure(case, options.rounds, options.seconds))
            print(outcomes[-1].row(), flush=True)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="run the rows whose names match")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.7, help="how long each run publishes")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write the throughput rows as SVG")
    options = parser.parse_args()
    build_c_worker()
    folder, bus_folder = Path(tempfile.mkdtemp()), tempfile.mkdtemp(dir="/dev/shm")
    bus = f"local://{bus_folder}"
    disk = Path(tempfile.mkdtemp(dir=ROOT / "build"))
    try:
        with (
            servers.redis(folder) as redis,
            servers.nats(folder) as nats,
            servers.listener(bus) as listener,
            servers.redis(disk, "--appendonly", "yes", "--appendfsync", "always") as synced,
        ):
            outcomes = run(Setting(folder, bus, redis, nats, listener, disk, synced), options)
    finally:
        for made in (folder, bus_folder, disk):
            shutil.rmtree(made)
    if shortfalls := list(filter(None, map(Outcome.shortfall, outcomes))):
        print("\nShort of the ratio aimed for:\n", *shortfalls, sep="\n")
    if options.chart:
        options.chart.write_text(chart([each for each in outcomes if CHARTED.fullmatch(each.case.name)]))


if __name__ == "__main__":
    main()
