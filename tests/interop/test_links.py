"""Every relative link in the manual leads to a file, and every anchor to a heading."""

import re

import pytest
from tools.manual import FENCED, PAGES, text_of
from tools.programs import ROOT


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = (ROOT / page).parent / path if path else ROOT / page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", text_of(page)))
    links = re.findall(r"\]\((?!https?://)([^)]*)\)", prose)
    assert [link for link in links if not resolves(link, page)] == []
