"""What a card uses beyond text and macros, and which of that runs here."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..lorebook.model import Lorebook
from ..regex_scripts import scripts_by_purpose
from .helper_scripts import HelperScript, dialect_of, helper_scripts, initvar_of

_EXTRA = "with the extra (pip install '.[scripts]')"
_HOOK = re.compile(r"\binjectPrompts\b|\bMvu\.events\.|\bmag_(?:variable|command)_")
_ONLY_IMPORTS = re.compile(r"""(?:\s++|;|//[^\n]*+|import\s*+\(?\s*+['"`][^'"`]*+['"`]\s*+\)?)*+""")
_MOST_NAMED = 8


class Feature(NamedTuple):
    """``text`` starts with the field. One that does not always run is among the card's warnings."""

    text: str
    runs: bool


def features_of(
    extensions: Mapping[str, Any], book: Lorebook | None, texts: Sequence[str], runs_scripts: bool
) -> list[Feature]:
    helper = _helper(helper_scripts(extensions), runs_scripts)
    found = [*_state(extensions, book, texts), *helper, *_regex(extensions)]
    contents = [*texts, *(entry.content for entry in (book.entries if book else ()))]
    if count := sum("%>" in text.partition("<%")[2] for text in contents):
        unless = "" if runs_scripts else f" only {_EXTRA}, and is otherwise left out"
        found.append(Feature(f"EJS (<% … %>) in {_some(count, 'text')} runs{unless}", runs_scripts))
    risu = extensions.get("risuai")
    for key in ("customScripts", "triggerscript"):
        if isinstance(risu, Mapping) and risu.get(key):
            found.append(Feature(f"extensions.risuai.{key}: RisuAI's scripts are not run", False))
    return found


def asks_for_extra(warning: str) -> bool:
    return _EXTRA in warning


def _state(extensions: Mapping[str, Any], book: Lorebook | None, texts: Sequence[str]) -> Iterator[Feature]:
    dialect = dialect_of(extensions, book, texts)
    if dialect != "plain":
        rules = "the rules for a card with a zod schema" if dialect == "zod" else "its lore settings"
        start = "[InitVar]" if initvar_of(book) else "no [InitVar] of its own"
        yield Feature(f"it is an MVU card with {start}: the updates in replies run, with {rules}", True)


def _helper(scripts: list[HelperScript], runs: bool) -> Iterator[Feature]:
    field, unless = "extensions.tavern_helper", "" if runs else f" only {_EXTRA}"
    idle = []
    for script in scripts:
        about = f"{field}: the script {script.name!r}"
        if script.schema_urls:
            text = f"{about} imports MVU's zod schema from a URL, which is never fetched"
            yield Feature(
                f"{text}, so its defaults and checks apply only if the host supplies the file", False
            )
        elif script.registers_schema:
            yield Feature(f"{about} has MVU's zod schema, whose defaults and checks run{unless}", runs)
        elif _HOOK.search(script.content):
            yield Feature(f"{about} has hooks on MVU's updates or on the prompt, which run{unless}", runs)
        elif script.urls or not (script.uses_mvu and _ONLY_IMPORTS.fullmatch(script.content)):
            idle.append(script.name)
    if idle:
        yield Feature(f"{field}: JavaScript for the browser or from a URL is not run: {_named(idle)}", False)


def _regex(extensions: Mapping[str, Any]) -> Iterator[Feature]:
    field, written = "extensions.regex_scripts", extensions.get("regex_scripts")
    if written and not isinstance(written, list):
        yield Feature(f"{field}: must be a list, so no regex script runs", False)
        return
    names = scripts_by_purpose(item for item in written or () if isinstance(item, Mapping))
    for purpose, does in (("prompt", "for the prompt"), ("display", "in session.display()")):
        if names[purpose]:
            yield Feature(f"{field}: {_some(len(names[purpose]), 'regex script')} will run {does}", True)
    if names[""]:
        text = "regex scripts for slash commands or reasoning, or with nothing to work on, are not run"
        yield Feature(f"{field}: {text}: {_named(names[''])}", False)


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _named(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more
