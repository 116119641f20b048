"""Reading a study file, with one plain message for whatever is wrong in it."""

import re
import tomllib
from pathlib import Path

from pydantic import ValidationError

from kennfeld.core.errors import InputError, located, shortened
from kennfeld.core.files import read_bytes
from kennfeld.core.settings import explain
from kennfeld.formats.encoding import decode
from kennfeld.formats.limits import MAX_STUDY_BYTES, check_size
from kennfeld.study.schema import Study

# Strings and comments are matched only so that they are passed over.
_PASTED = re.compile(
    r"""("{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*'|#.*)|\u00a0|^```\w*$""",
    re.MULTILINE,
)


def load_study(path: Path) -> Study:
    """The checked content of a study file."""
    return parse_study(study_text(path), path.name)


def study_text(path: Path) -> str:
    """The file as TOML, however it was saved."""
    check_size(path, MAX_STUDY_BYTES)
    return _as_typed(decode(read_bytes(path), path.name))


def parse_study(text: str, name: str) -> Study:
    """The checked content of that text."""
    with located(name):
        try:
            document = tomllib.loads(text)
            return Study.model_validate(document)
        except tomllib.TOMLDecodeError as error:
            raise InputError(_syntax_message(str(error), text)) from None
        except RecursionError:
            raise InputError("its brackets are nested too deeply; this is not a study file") from None
        except ValidationError as error:
            raise InputError(explain(error, document)) from None


def _as_typed(text: str) -> str:
    """Without what copying from a page adds: a code fence, and no-break spaces outside of strings."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _PASTED.sub(lambda found: found[1] or " ", text)


def _syntax_message(cause: str, text: str) -> str:
    found = re.search(r"at line (\d+)", cause)
    line = text.split("\n")[int(found[1]) - 1].strip() if found else ""
    if "\\" in line:
        remedy = "write a path with / or in 'single quotes', since a backslash in double quotes is an escape"
    elif re.search("[“”„]", line):
        remedy = 'use straight quotes: "'
    elif re.search(r"=\s*-?\d+,\d", line):
        remedy = "use a point as the decimal sign"
    elif "twice" in cause or "overwrite" in cause:
        remedy = "give each section and key once"
    else:
        remedy = 'a study is TOML: key = value, with text in "quotes" and lists in [brackets]'
    return f"{cause}{f' in `{shortened(line)}`' if line else ''}; {remedy}"
