"""Tells what a file is, finds the files in a folder, and finds the line of a value in one."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from .._assets.card.fields import is_surely_card
from .._assets.chat import read_chat
from .._assets.containers import card_document
from .._assets.files import decode_text, open_file, parse_document, read_bytes, write_atomically
from .._assets.kinds import other_kind, text_templates
from .._assets.library import SCENARIO_MARKS, Library
from .._assets.preset.chat_completion import is_chat_completion
from .._assets.preset.reader import convert
from .._assets.preset.text_completion import TEMPLATE
from .._base.cache import cached_property
from .._base.yaml import dump_yaml
from .._turn.files import FileSource, locate
from ..errors import AssetError, PunchcardError
from ..limits import DEFAULT_LIMITS, Limits

Kind = Literal["template", "preset", "scenarios", "card", "lorebook", "chat", "save"]

TEMPLATES = (".j2", ".jinja", ".jinja2")
DOCUMENTS = (".yaml", ".yml", ".json")
ASSETS = (*TEMPLATES, *DOCUMENTS, ".png", ".charx", ".byaf", ".lorebook")
_SNIFFED_BYTES = 1 << 20

_STORY_KEY = re.compile(r'"(punchcard_save|chat_metadata|mes)"\s*:|\A\s*\{\s*"user_name"')
# Old groups, settings and Quick Reply sets hold such keys too, but one of these comes first.
_OTHER_KEY = re.compile(r'"(?:members|power_user|extension_settings|quickReplySlots|qrList)"\s*:')
_PRESET_KEYS = frozenset({"extends", "template", "templates", "options", "budget", "triage", "tests"})
_CARD_KEY = re.compile(r"first_?mes|personality|scenario|char_?name|ch_name|character_book", re.IGNORECASE)
_PRESET_KEY = re.compile(r"^(?:extends|template|source|options) *:", re.MULTILINE)
_JINJA_TAG = re.compile(r"\{%-?\s*(?:message|history|extends|block|macro|include|if|for|set)\b")
_SKIPPED_FOLDERS = frozenset({"node_modules", "__pycache__", "site-packages"})


class AssetFile:
    """A path or bytes of unknown kind, such as an upload. ``warnings`` grows with what is read of it."""

    def __init__(self, source: FileSource, *, name: str = "", limits: Limits = DEFAULT_LIMITS) -> None:
        self._source, self._limits = locate(source, "source"), limits
        self._name = name or (str(source) if isinstance(self._source, Path) else "<bytes>")
        self.warnings: list[str] = []

    @property
    def kind(self) -> Kind | None:
        """By its content. Leave ``None`` to ``load_card``, which takes the oddest files and best refuses."""
        head, opening = "", self._opening()
        with suppress(AssetError):
            head = decode_text(opening, "")[0]
        # A story may be too large to parse just to learn what it is.
        if (key := _STORY_KEY.search(head)) and not _OTHER_KEY.search(head, 0, key.start()):
            return "save" if key[1] == "punchcard_save" else "chat"
        try:
            kind = kind_of_data(card_document(self._source, self._limits).data)
        except AssetError:
            # A broken preset can still be opened and mended.
            kind = "preset" if _PRESET_KEY.search(head) else None
        has_tags = _JINJA_TAG.search(head) and not _JSON_START.match(head)
        return kind or ("template" if head and (self._name.lower().endswith(TEMPLATES) or has_tags) else None)

    def text(self) -> str:
        """In whatever encoding it was saved."""
        text, warnings = decode_text(self._bytes(), self._name)
        self.warnings += warnings
        return text

    def data(self) -> Any:
        """Read as JSON or YAML."""
        document = parse_document(self._source, self._limits)
        self.warnings += document.warnings
        return document.data

    def characters(self) -> list[str]:
        """Those who speak in a chat."""
        chat = read_chat(self._source, self._limits)
        self.warnings += chat.warnings
        return list(chat.characters)

    def converted(self, stem: str) -> dict[str, str] | None:
        """A SillyTavern preset or template as the text of ``STEM.yaml``, and of ``STEM.j2`` if it needs one.

        None for any other document.
        """
        document = card_document(self._source, self._limits)
        if is_surely_card(document.data) or not (converted := convert(document.data, self._name)):
            return None
        fields, warnings = converted
        self.warnings += [*document.warnings, *warnings]
        if "source" not in fields:
            return {
                f"{stem}.yaml": dump_yaml({"template": TEMPLATE, **fields} if "layout" in fields else fields)
            }
        source = fields.pop("source")
        return {f"{stem}.yaml": dump_yaml({"template": f"{stem}.j2", **fields}), f"{stem}.j2": source}

    def save(self, path: Path) -> None:
        """A crash or a full disk leaves what was there."""
        write_atomically(path, self._bytes())

    def _bytes(self) -> bytes:
        return read_bytes(self._source, self._limits) if isinstance(self._source, Path) else self._source

    def _opening(self) -> bytes:
        if not isinstance(self._source, Path):
            return self._source[:_SNIFFED_BYTES]
        with open_file(self._source) as stream:
            return stream.read(_SNIFFED_BYTES)


def is_scenario_file(path: Path) -> bool:
    return path.suffix in DOCUMENTS and path.stem.endswith(SCENARIO_MARKS)


def kind_of(path: Path) -> Kind | None:
    """By its name, or else its keys; ``None`` if it is nothing of ours. Raises if it cannot be read."""
    if path.suffix.lower() in TEMPLATES:
        return "template"
    if path.suffix.lower() == ".jsonl":
        return "chat"
    if is_scenario_file(path):
        return "scenarios"
    return kind_of_data(card_document(path, DEFAULT_LIMITS).data)


def kind_of_data(data: object) -> Kind | None:
    if isinstance(data, list):
        has_keys = any(isinstance(row, dict) and {"keys", "key", "keywords"} & set(row) for row in data)
        return "lorebook" if has_keys else None
    if not isinstance(data, dict):
        return None
    spec = str(data.get("spec", ""))
    if "entries" in map(str.lower, data) or spec.startswith("lorebook") or data.get("type") == "risu":
        return "lorebook"
    if spec.startswith(("chara", "tavern")) or any(map(_CARD_KEY.fullmatch, data)):
        return "card"
    if text_templates(data):
        return "preset"
    if other_kind(data) and not is_chat_completion(data):
        return None
    if is_chat_completion(data) or _PRESET_KEYS & set(data) or isinstance(data.get("source"), str):
        return "preset"
    if any(isinstance(data.get(key), dict) for key in ("lore", "memory")):
        return "preset"
    return "card" if "name" in data and ("description" in data or len(data) == 1) else None


def files_in(folder: Path, suffixes: tuple[str, ...] = ASSETS) -> Iterator[Path]:
    """Below it too, but not in hidden folders or Python environments."""
    for parent, folders, files in os.walk(folder):
        is_environment = "pyvenv.cfg" in files
        folders[:] = sorted(
            name for name in folders if not (is_environment or name[0] == "." or name in _SKIPPED_FOLDERS)
        )
        yield from (
            Path(parent, name) for name in sorted(files) if name[0] != "." and name.lower().endswith(suffixes)
        )


def library_near(file: Path) -> Library:
    """A file in ``presets/`` also finds what is in ``characters/`` and the other folders beside that."""
    folder = template_root(file) if file.suffix in TEMPLATES else file.absolute().parent
    return Library([folder, folder.parent] if folder.name == "presets" else [folder], DEFAULT_LIMITS)


def template_root(template: Path) -> Path:
    """The folder that its name starts from."""
    folder = template.absolute().parent
    return folder.parent if folder.parent.name == "templates" else folder


Keys = tuple[str, ...]
# What opens or closes a container ("{", "[" or "end"), or a "scalar"; its text, first line and last line.
_Event = tuple[str, str, int, int]

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|//[^\n]*|[\[\]{}]|[^\s,:\[\]{}"]+', re.DOTALL)
_JSON_START = re.compile(r'\s*(?:\{\s*"|\[\s*[\[{"])')
_MACRO = re.compile(r"\{\{[^{}\n]*\}\}|\{\{")


class Places:
    """Reads the file when it is first asked. A picture or an archive has no lines."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def line(self, keys: Keys, snippet: str = "") -> int | None:
        """Of the value at ``keys``, or else its nearest parent; within that, of ``snippet``."""
        while keys and keys not in self._spans:
            keys = keys[:-1]
        if not keys and not snippet:
            return None
        first, last = self._spans[keys] if keys else (1, len(self._lines))
        forms = (snippet, json.dumps(snippet)[1:-1], json.dumps(snippet, ensure_ascii=False)[1:-1])
        for number, line in enumerate(self._lines[first - 1 : last] if snippet else (), first):
            if any(form in line for form in forms):
                return number
        return first if keys else None

    def first(self, *candidates: Keys) -> Keys:
        """The first that the file has, or the root."""
        return next((keys for keys in candidates if keys in self._spans), ())

    def children(self, keys: Keys) -> list[Keys]:
        return [each for each in self._spans if each and each[:-1] == keys]

    @cached_property
    def _lines(self) -> list[str]:
        with suppress(PunchcardError):
            raw = read_bytes(self._path, DEFAULT_LIMITS)
            if not raw.startswith((b"\x89PNG", b"PK", b"\xff\xd8")):
                return re.split(r"\r\n?|\n", decode_text(raw, "")[0])
        return []

    @cached_property
    def _spans(self) -> dict[Keys, tuple[int, int]]:
        text = "\n".join(self._lines)
        return _spans(_json_events(text) if _JSON_START.match(text) else _yaml_events(text))


def _spans(events: Iterator[_Event]) -> dict[Keys, tuple[int, int]]:
    spans: dict[Keys, tuple[int, int]] = {}
    # Each open container's path, and for a list the number of its items so far.
    stack: list[tuple[Keys, list[int] | None]] = []
    key: tuple[str, int] | None = None
    for kind, text, first, last in events:
        if kind == "end":
            if stack:
                path, key = stack.pop()[0], None
                spans[path] = (spans[path][0], last)
            continue
        path, count = stack[-1] if stack else ((), None)
        if count is not None:
            path, count[0] = (*path, str(count[0])), count[0] + 1
        elif key is not None:
            path, first, key = (*path, key[0]), key[1], None
        elif stack and kind == "scalar":
            key = (text, first)
            continue
        spans[path] = (first, last)
        if kind != "scalar" and len(stack) <= DEFAULT_LIMITS.asset_depth:
            stack.append((path, [0] if kind == "[" else None))
    return spans


def _json_events(text: str) -> Iterator[_Event]:
    line, done = 1, 0
    for token in _JSON_TOKEN.finditer(text):
        line, done, written = line + text.count("\n", done, token.start()), token.start(), token[0]
        if written in ("{", "[", "}", "]"):
            yield written if written in "{[" else "end", "", line, line
        elif not written.startswith("//"):
            yield "scalar", written.strip("\"'"), line, line + written.count("\n")


def _yaml_events(text: str) -> Iterator[_Event]:
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import YAMLError

    kinds = {
        events.MappingStartEvent: "{",
        events.SequenceStartEvent: "[",
        events.MappingEndEvent: "end",
        events.SequenceEndEvent: "end",
        events.ScalarEvent: "scalar",
        events.AliasEvent: "scalar",
    }
    # The reader has reported any fault already, and the lines above it are still of use.
    with suppress(YAMLError, ValueError, AssertionError, OverflowError, RecursionError):
        for event in YAML(typ="safe", pure=True).parse(_MACRO.sub("macro", text)):
            if kind := kinds.get(type(event)):
                yield kind, getattr(event, "value", ""), event.start_mark.line + 1, event.end_mark.line + 1
