"""Reads the manual's pages and their fenced samples."""

import re
import textwrap
from dataclasses import dataclass

from tools.programs import ROOT

PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
FENCED = re.compile(
    r"^(?: *<!-- Run by (?P<run_by>[^\n]*?) -->\n+)?"
    r"(?P<fence> *(?:```+|~~~+))(?P<language>[^\n]*)\n(?P<code>.*?)^(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Sample:
    page: str
    line: int
    language: str
    code: str
    # The test file or the make command that the comment above the sample names.
    run_by: str | None

    def __str__(self):
        return f"{self.page}:{self.line}"


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def samples_in(page):
    text = text_of(page)
    for block in FENCED.finditer(text):
        line = text.count("\n", 0, block.start("fence")) + 1
        yield Sample(page, line, block["language"], textwrap.dedent(block["code"]), block["run_by"])
