"""Prints the licences of the crates that are compiled into the binaries, which ask to go along with them."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

SHIPPED = ["--package=nearcast-ffi", "--package=nearcast-python", "--package=nearcast-node"]
NOTICE = re.compile(r"(licen[cs]e|copyright|copying|notice)(?!.*\.rs$)", re.IGNORECASE)


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments], text=True)


tree = cargo("tree", *SHIPPED, "--edges=normal,no-proc-macro", "--prefix=none")
linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}

crates_by_text = defaultdict(set)
for crate in json.loads(cargo("metadata", "--format-version=1"))["packages"]:
    name = f"{crate['name']} v{crate['version']}"
    # Lua's source is only a build dependency, but it is linked too.
    if crate["source"] and (name in linked or crate["name"] == "lua-src"):
        files = [file for file in Path(crate["manifest_path"]).parent.rglob("*") if NOTICE.match(file.name)]
        texts = [file.read_text(encoding="utf-8").strip() for file in sorted(files) if file.is_file()]
        for text in texts or [f"Licence: {crate['license']}"]:
            crates_by_text[text].add(name)

for text, names in crates_by_text.items():
    print("=" * 80, ", ".join(sorted(names)), "=" * 80, text, "", sep="\n")
