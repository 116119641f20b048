"""Messages as the page shows them. The core words them for someone who edits the study file."""

import re

from kennfeld.workbench.forms.labels import label_and_unit
from kennfeld.workbench.forms.sections import SECTIONS

# Only the names of sections match, so that a unit in brackets stays as it is.
_TABLE = re.compile(rf"(?<![\w\]])\[({'|'.join(SECTIONS)})((?:\.[^\]\n]+)?)\]")
_STUDY_NAME = re.compile(r"^[^\n:\"]+\.toml: ")
_MISSING = re.compile(r' lacks "(\w+)"; add it| (\w+) = (?:\[\]|\{\}): should hold at least 1$')
_REWORDINGS = (
    (r"^there is nothing to run; add .*", "There is nothing to run yet. Add a plan or data under Setup."),
    (r"\b(\w+) = true or false", r"\1"),
    (r",? or choose another --out", ""),
    (r"check it with `kennfeld inspect`", "check how the file is read"),
    (r"run it with `kennfeld run`(?=$|\n)", "start it under Plan"),
    (r"move the file away to start a new test", "begin a new test under Plan"),
    (r"give minimize or maximize", "say what to minimise or to maximise"),
    (
        r"give exactly one of [\w, ]*\bfunction\b[\w, ]*, not none",
        "name a virtual engine; a program can be named only in the study file",
    ),
    (r"\bstill needs its start$", "still needs its safe settings"),
    (r"name its clock in the setting time", "choose its “Time channel” under Setup"),
    (r"; remove runs$", "; leave “Runs” empty"),
    (r"write \[low, high\]", "give the lower number first"),
    (r"range = \[low, high\]", "a range"),
    (r"should be a list in square brackets", "should be a list"),
    (r"move it to the keep of steady", "move it from Filters to Steady points"),
    (r"should be text in quotes", "should be text"),
    (r"in a study file, name the file in \[ecu\] dataset; in Python, .*", "name the file under [ecu]"),
)


def for_page(message: str) -> str:
    """The message without the study's name, and with the page's titles in place of TOML's headings."""
    message = _STUDY_NAME.sub("", message)
    message = _MISSING.sub(_still_needed, message)
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    return _TABLE.sub(_title_of_table, message)


def section_in(message: str) -> str:
    """The key of the first section that a message of the core names; empty if it names none."""
    found = _TABLE.search(message)
    return found[1] if found else ""


def _still_needed(found: re.Match[str]) -> str:
    label, _ = label_and_unit(found[1] or found[2])
    return f" still needs its {label.lower()}"


def _title_of_table(found: re.Match[str]) -> str:
    title = SECTIONS[found[1]].title
    return f"“{title}{found[2].replace('.', ' / ')}”"
