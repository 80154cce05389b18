"""Tells a script's code from its strings and comments, and turns a module into a function's body."""

import re

from ..._base.cache import SCRIPTS, Cache

QUOTED, COMMENT = "\x01", " "

_MARK = re.compile(r"""["'`/{}]""")
_STRING = {quote: re.compile(rf"(?:[^{quote}\\\n]|\\.)*+", re.DOTALL) for quote in "\"'"}
_TEMPLATE_TEXT = re.compile(r"(?:[^`\\$]|\\.|\$(?!\{))*+", re.DOTALL)
_COMMENT = re.compile(r"//[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_REGEX = re.compile(r"(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\]?)*+")
# After one of these a slash starts a regex; after anything else it divides.
_BEFORE_REGEX = re.compile(r"(?:^|[(,=:\[!&|?{};*%<>~^]|(?<![+-])[+-]|\b(?:return|typeof|case|of|in))\s*\Z")

_URL = re.compile(r"""https?://[^\s"'`]++""")
_NAME = r"[\w$]++"
_FROM = rf"""(?P<url>["']{QUOTED}*+["'])"""
_MODULE_SYNTAX = re.compile(
    rf"""(?<![\w$.])(?:
        (?P<dynamic>import)(?=\s*+\() | (?P<meta>import\.meta)
      | import\b\s*+(?:(?P<default>{_NAME})\s*+,?\s*+)??
          (?:(?:\*\s*+as\s++(?P<all>{_NAME})|\{{(?P<names>[^{{}}]*+)\}})\s*+)?(?:from\s*+)?{_FROM}
      | export\s*+\{{(?P<exported>[^{{}}]*+)\}}
      | export\s++(?P<main>default)\b
      | export\s++(?=(?:const|let|var|class|(?:async\s++)?function\s*+\*?)\s*+(?P<declared>{_NAME})?)
    )""",
    re.VERBOSE,
)
_bodies: Cache[str, str] = Cache(SCRIPTS)


def outline(code: str) -> str:
    """As long as the code, with ``QUOTED`` for what is inside strings and regexes, and no comments."""
    pieces, done, braces = [], 0, list[str]()
    while mark := _MARK.search(code, done):
        at, sign = mark.start(), mark[0]
        pieces.append(code[done:at])
        inside = None
        if comment := _COMMENT.match(code, at):
            pieces.append(COMMENT * len(comment[0]))
            done = comment.end()
            continue
        if sign == "{":
            braces.append(sign)
        elif sign == "`" or (sign == "}" and braces and braces.pop() == "${"):
            inside = _TEMPLATE_TEXT.match(code, at + 1)
        elif sign in _STRING:
            inside = _STRING[sign].match(code, at + 1)
        elif sign == "/" and _BEFORE_REGEX.search(code[max(0, at - 40) : at]):
            inside = _REGEX.match(code, at + 1)
        done = at + 1
        if inside is None:
            pieces.append(sign)
            continue
        closer = "${" if code.startswith("${", inside.end()) else code[inside.end() : inside.end() + 1]
        braces += [closer] if closer == "${" else []
        pieces.append(sign + QUOTED * len(inside[0]) + closer)
        done = inside.end() + len(closer)
    return "".join([*pieces, code[done:]])


def addresses(source: str) -> list[str]:
    """Every URL that the source spells out."""
    return _URL.findall(source)


def as_function_body(source: str) -> str:
    """For an async function of ``__import`` and ``__exports``. QuickJS's binding can load no module."""
    return _bodies.fetch(source, lambda: _rewritten(source), 4 * len(source) + 100)


def _rewritten(source: str) -> str:
    imports, pieces, exports, done = [], [], [], 0
    for found in _MODULE_SYNTAX.finditer(outline(source)):
        pieces.append(source[done : found.start()])
        done = found.end()
        if found["url"]:
            imports.append(_import(found, source[found.start("url") : found.end("url")]))
        elif found["dynamic"] or found["meta"]:
            pieces.append("__import" if found["dynamic"] else "({})")
        elif found["main"]:
            pieces.append("__exports.default =")
        else:
            exports += _renamings(found["exported"] or found["declared"] or "")
    assignments = [f"\n;__exports.{outer} = {inner};" for inner, outer in exports]
    return "".join([*imports, *pieces, source[done:], *assignments])


def _import(found: re.Match[str], url: str) -> str:
    module = f"await __import({url});"
    names = _renamings(found["names"] or "") + ([("default", found["default"])] if found["default"] else [])
    members = ", ".join(f"{outer}: {inner}" for outer, inner in names)
    return f"const {{{members}}} = {module}" + (f"const {found['all']} = {module}" if found["all"] else "")


def _renamings(names: str) -> list[tuple[str, str]]:
    """``a, b as c`` gives ``(a, a)`` and ``(b, c)``."""
    return [(words[0], words[-1]) for words in map(str.split, names.split(",")) if words]
