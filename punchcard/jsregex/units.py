"""Without the ``u`` flag, JavaScript sees a character above U+FFFF as two UTF-16 units."""

import re

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


def split_pairs(text: str) -> str:
    return text if text.isascii() else _ASTRAL.sub(_as_pair, text)


def join_pairs(text: str) -> str:
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def _as_pair(match: re.Match[str]) -> str:
    high, low = divmod(ord(match[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)
