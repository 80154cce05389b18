"""The ``@@`` lines at the top of an entry."""

ACTIVATE = "@@activate"
DONT_ACTIVATE = "@@dont_activate"


def split_decorators(content: str) -> tuple[str, str]:
    """The decorator that acts, if any, and the text below the decorators.

    An ``@@@`` line is a stand-in: it is read only after a decorator that is not known.
    """
    if not content.startswith("@@"):
        return "", content
    lines = content.split("\n")
    body_at = next((number for number, line in enumerate(lines) if not line.startswith("@@")), None)
    read, understood = set(), True
    for line in lines[:body_at]:
        if line.startswith("@@@") and understood:
            continue
        decorator = line[1:] if line.startswith("@@@") else line
        understood = decorator.startswith((ACTIVATE, DONT_ACTIVATE))
        read.add(decorator)
    acting = next((decorator for decorator in (ACTIVATE, DONT_ACTIVATE) if decorator in read), "")
    return acting, content if body_at is None else "\n".join(lines[body_at:])
