import re
import shlex

from tests.support import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")]
PAGES += ROOT.glob("skills/*/*.md")


def read(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read(page), re.S | re.M)


def commands(page):
    """The arguments of each `mmmem` in its shell examples."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    split = (shlex.split(line, comments=True) for line in lines)
    return [words[words.index("mmmem") + 1 :] for words in split if "mmmem" in words]


def table(page, heading):
    """By the names in a row's first cell, the rest of it. `heading` begins the table's header."""
    rows = re.search(rf"^\| {re.escape(heading)}.*\n.*\n((?:\|.*\n)+)", read(page), re.M)[1]
    cells = (row.split(" | ", 1) for row in rows.splitlines())
    return {name: rest for first, rest in cells for name in quoted(first)}


def quoted(text):
    return re.findall(r"`([^`\n]+)`", text)
