"""The two name macros: all that a message or a state update gets."""

import re

_NAME_MACRO = re.compile(r"\{\{\s*(char|user)\s*\}\}|<(char|bot|user)>", re.IGNORECASE | re.ASCII)


def replace_names(text: str, char: str, user: str) -> str:
    """Replace in one pass, so that a name is never read as a macro."""
    if "{{" not in text and "<" not in text:
        return text
    return _NAME_MACRO.sub(lambda match: user if (match[1] or match[2]).lower() == "user" else char, text)
