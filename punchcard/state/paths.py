"""JSON Pointers, dotted paths and list indexes."""

import re
import sys
from collections.abc import Sequence

from ..errors import StateError

Key = str | int

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_DOTTED_STEP = re.compile(
    rf"""\.(?:({_QUOTED})(?=[.\[]|\Z)|([^.\[\]]+))|\[(?:\s*({_QUOTED})\s*|([^\[\]]+))\]""", re.DOTALL
)
_PLAIN_PATH = re.compile(r"""[^.\[\]"']+(?:\.[^.\[\]"']+)*""")
_ESCAPE = re.compile(r"""\\(["'\\])""")
_BAD_TILDE = re.compile(r"~(?![01])")
_INDEX = re.compile(r"0|[1-9][0-9]*")


def parse_path(dotted: str) -> list[str]:
    """Split ``a.b[0]["x.y"]`` into its keys. The empty path is the root."""
    if _PLAIN_PATH.fullmatch(dotted):
        return dotted.split(".")
    text = dotted if dotted[:1] in ("", "[") else "." + dotted
    keys, position = [], 0
    while position < len(text):
        step = _DOTTED_STEP.match(text, position)
        if step is None:
            raise StateError("the path has an empty key or a stray bracket", code="invalid_path", path=dotted)
        quoted, bare = step[1] or step[3], step[2] or step[4]
        if bare and bare[0] in "\"'" and bare[0] not in bare[1:]:
            raise StateError("the path leaves a quote open", code="invalid_path", path=dotted)
        keys.append(_ESCAPE.sub(r"\1", quoted[1:-1]) if quoted else bare)
        position = step.end()
    return keys


def parse_pointer(text: str) -> list[str]:
    if text[:1] not in ("", "/"):
        raise StateError("a JSON Pointer starts with '/'", code="invalid_path", path=text)
    keys = text.split("/")[1:]
    if "~" not in text:
        return keys
    if _BAD_TILDE.search(text):
        raise StateError("in a JSON Pointer, write '~' as '~0'", code="invalid_path", path=text)
    return [key.replace("~1", "/").replace("~0", "~") for key in keys]


def pointer(keys: Sequence[Key]) -> str:
    text = "/".join(["", *map(str, keys)])
    if "~" not in text and text.count("/") == len(keys):
        return text
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def list_index(key: str) -> int:
    if not _INDEX.fullmatch(key):
        raise StateError(f"{key!r:.60} is not an index of the list", code="invalid_path")
    return int(key) if len(key) < 19 else sys.maxsize
