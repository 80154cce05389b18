"""Reads and writes the ``.jsonl`` chats of SillyTavern and TavernAI."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ..errors import AssetError
from ..limits import Limits
from .card.fields import read_depth, read_role
from .dates import parse_date, write_date
from .files import decode_text, describe, encode_json, parse_json, read_bytes, unwrap_text

_HEADER_KEYS = ("chat_metadata", "user_name", "character_name", "character_names")
_NOTE_KEYS = ("note_prompt", "note_depth", "note_role", "note_position", "note_interval")
# MVU's "variables" is a whole copy of the state on every message. Only what it changes is stored.
_NOT_KEPT = frozenset(
    {"name", "is_user", "is_system", "send_date", "mes", "swipes", "swipe_id", "swipe_info", "variables"}
)
_OTHER_KINDS = {
    "a character card": ("spec", "first_mes"),
    "a saved story": ("punchcard_save",),
    "a lorebook": ("entries",),
    "a preset": ("prompts", "prompt_order"),
}
# Pretty-printed JSON, or one list: the file is a single value, not a value a line.
_SINGLE_VALUE = re.compile(r"\s*(?:\[|\{[ \t]*[\r\n])")
_LINE_BREAK = re.compile(r"\r\n?|\n")  # splitlines() would also cut at U+2028 inside a message
_MOST_WARNINGS = 50

_ROLE_CODES = {"system": 0, "user": 1, "assistant": 2}
_IN_CHAT = 1
# MVU passes over variables that have no schema. This one leaves every object open, as ours are.
_MVU_FIELDS = {
    "schema": {"type": "object", "properties": {}, "extensible": True, "recursiveExtensible": True},
    "initialized_lorebooks": {},
}


@dataclass(frozen=True, slots=True)
class Swipe:
    """``rest`` holds the fields that only SillyTavern reads, and ``state`` is MVU's ``stat_data``."""

    text: str
    at: datetime | None = None
    rest: Mapping[str, Any] = field(default_factory=dict)
    state: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class ChatMessage:
    role: str  # "system" is the narrator
    speaker: str
    swipes: tuple[Swipe, ...]
    chosen: int = 0
    hidden: bool = False


@dataclass(frozen=True, slots=True)
class Chat:
    """``metadata`` is the rest of the header's ``chat_metadata``, under SillyTavern's own keys."""

    messages: tuple[ChatMessage, ...]
    user: str = ""
    characters: tuple[str, ...] = ()
    variables: Mapping[str, Any] = field(default_factory=dict)
    note: Mapping[str, Any] | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    file: str = ""
    warnings: tuple[str, ...] = ()


def read_chat(source: Path | bytes, limits: Limits, pause: Callable[[], None] = lambda: None) -> Chat:
    file = str(source) if isinstance(source, Path) else "<bytes>"
    raw = read_bytes(source, limits, limit="save_bytes") if isinstance(source, Path) else source
    limits.check("save_bytes", len(raw), f"{file}: its size in bytes")
    text, warnings = decode_text(raw, file)
    return _ChatReader(file, limits, warnings).read(unwrap_text(text, warnings), pause)


class _ChatReader:
    def __init__(self, file: str, limits: Limits, warnings: list[str]) -> None:
        self._file, self._limits, self._warnings = file, limits, warnings

    def read(self, text: str, pause: Callable[[], None]) -> Chat:
        header: dict[str, Any] | None = None
        messages = []
        for place, record in self._records(text):
            pause()
            if not isinstance(record, dict):
                raise self._error(f"must be a message, not {describe(record)}", place)
            if "mes" in record or "swipes" in record:
                messages.append(self._message(record, place))
            elif not any(key in record for key in _HEADER_KEYS):
                raise self._not_a_message(record, place)
            elif header is None:
                header = record
            else:
                self._warnings.append(f"{place}: a second header was ignored")
        if header is None and not messages:
            raise self._error("holds no chat")
        return self._chat(header or {}, messages)

    def _records(self, text: str) -> Iterator[tuple[str, Any]]:
        if _SINGLE_VALUE.match(text):
            value = parse_json(text, self._file, self._limits, self._warnings)
            records = value if isinstance(value, list) else [value]
            yield from ((f"item {number}", record) for number, record in enumerate(records, 1))
            return
        lines = _LINE_BREAK.split(text.rstrip())
        for number, line in enumerate(lines, 1):
            line = line.strip().lstrip("\ufeff")
            if not line or line.startswith("//"):
                continue
            try:
                yield (
                    f"line {number}",
                    parse_json(line, self._file, self._limits, self._warnings, first_line=number),
                )
            except AssetError as error:
                if number == 1 or number < len(lines) or not line.startswith("{"):
                    cause = error.cause.replace("the file ends", "the line ends")
                    raise self._error(cause, f"line {number}") from None
                self._warnings.append(f"line {number}: the last line is cut off or damaged, and was left out")

    def _error(self, cause: str, place: str = "") -> AssetError:
        return AssetError(cause, file=self._file, field=place)

    def _not_a_message(self, record: dict[str, Any], place: str) -> AssetError:
        for kind, keys in _OTHER_KINDS.items():
            if any(key in record for key in keys):
                return self._error(f"is {kind}, not a chat")
        return self._error("is not a SillyTavern message: it has no 'mes'", place)

    def _message(self, record: dict[str, Any], place: str) -> ChatMessage:
        extra = record.get("extra")
        if self._flag(record, "is_user", place):
            role = "user"
        else:
            role = (
                "system"
                if isinstance(extra, dict) and extra.get("type") in ("narrator", "comment")
                else "assistant"
            )
        swipes, chosen = self._swipes(record, place)
        if record.get("variables"):
            swipes = tuple(
                replace(swipe, state=self._state(record["variables"], index, place))
                for index, swipe in enumerate(swipes)
            )
        speaker = self._text(record.get("name"), f"{place}: name").strip()
        return ChatMessage(role, speaker, swipes, chosen, self._flag(record, "is_system", place))

    def _swipes(self, record: dict[str, Any], place: str) -> tuple[tuple[Swipe, ...], int]:
        at = self._date(record.get("send_date"), place)
        given, details = record.get("swipes") or [], record.get("swipe_info")
        if not isinstance(given, list):
            raise self._error(f"must be a list, not {describe(given)}", f"{place}: swipes")
        details = details if isinstance(details, list) else []
        swipes = []
        for index, text in enumerate(given):
            detail = details[index] if index < len(details) and isinstance(details[index], dict) else {}
            sent = parse_date(detail.get("send_date")) or at
            swipes.append(Swipe(self._text(text, f"{place}: swipes[{index}]"), sent, _rest(detail)))
        chosen = read_depth(record.get("swipe_id"))
        if record.get("mes") is None and swipes:
            return tuple(swipes), chosen if chosen is not None and chosen < len(swipes) else 0
        # "mes" is what the user saw: it has their edits, and a greeting's macros expanded.
        shown = self._text(record.get("mes"), f"{place}: mes")
        if chosen is None or chosen >= len(swipes):
            texts = [swipe.text for swipe in swipes]
            chosen = texts.index(shown) if shown in texts else len(swipes)
        swipes[chosen : chosen + 1] = [Swipe(shown, at, _rest(record))]
        return tuple(swipes), chosen

    def _state(self, variables: object, swipe: int, place: str) -> dict[str, Any] | None:
        """There is one set of variables for each swipe, in a list or under the swipes' numbers."""
        if isinstance(variables, list):
            variables = {str(index): each for index, each in enumerate(variables)}
        own = self._object(
            self._object(variables, f"{place}: variables").get(str(swipe)), f"{place}: variables"
        )
        return self._object(own.get("stat_data"), f"{place}: variables[{swipe}].stat_data") or None

    def _text(self, value: object, place: str) -> str:
        if isinstance(value, dict) and "message" in value:  # Chub's export
            value = value["message"]
        if isinstance(value, str):
            self._check_size(value, place)
            return value
        if isinstance(value, bool | dict | list):
            raise self._error(f"must be text, not {describe(value)}", place)
        return "" if value is None else str(value)

    def _check_size(self, text: str, place: str) -> None:
        if len(text) * 4 > self._limits.message_bytes:
            size = len(text.encode("utf-8", "surrogatepass"))
            self._limits.check("message_bytes", size, f"{self._file}: {place}: its size in bytes")

    def _flag(self, record: dict[str, Any], name: str, place: str) -> bool:
        spelled = str(record.get(name) or "false").strip().lower()
        if spelled not in ("true", "1", "false", "0"):
            raise self._error(f"must be true or false, not {describe(record[name])}", f"{place}: {name}")
        return spelled in ("true", "1")

    def _date(self, value: object, place: str) -> datetime | None:
        moment = parse_date(value) if value else None
        if value and moment is None:
            self._warnings.append(f"{place}: send_date: {describe(value)} is not a date, and was left out")
        return moment

    def _chat(self, header: dict[str, Any], messages: list[ChatMessage]) -> Chat:
        metadata = self._object(header.get("chat_metadata"), "chat_metadata")
        variables = self._object(metadata.pop("variables", None), "chat_metadata.variables")
        note = self._note({key: metadata.pop(key, None) for key in _NOTE_KEYS})
        users = Counter(message.speaker for message in messages if message.role == "user" and message.speaker)
        user = users.most_common(1)[0][0] if users else next(_names([header.get("user_name")]), "")
        listed = header.get("character_names")
        listed = listed if isinstance(listed, list) else [header.get("character_name")]
        speakers = [message.speaker for message in messages if message.role == "assistant"]
        characters = tuple(dict.fromkeys(_names([*speakers, *listed])))
        warnings = list(dict.fromkeys(self._warnings))
        if len(warnings) > _MOST_WARNINGS:
            warnings[_MOST_WARNINGS - 5 : -4] = [f"and {len(warnings) - _MOST_WARNINGS + 1:,} more"]
        return Chat(tuple(messages), user, characters, variables, note, metadata, self._file, tuple(warnings))

    def _object(self, value: object, place: str) -> dict[str, Any]:
        if value and not isinstance(value, dict):
            self._warnings.append(f"{place}: must be an object, not {describe(value)}, and was left out")
        return value if isinstance(value, dict) else {}

    def _note(self, given: dict[str, Any]) -> dict[str, Any] | None:
        text = self._text(given["note_prompt"], "chat_metadata.note_prompt")
        if not text.strip():
            return None
        depth, interval = read_depth(given["note_depth"]), read_depth(given["note_interval"])
        if interval == 0:
            self._warnings.append("chat_metadata.note_interval: the author's note was off, and was left out")
            return None
        if interval not in (None, 1) or read_depth(given["note_position"]) not in (None, 1):
            self._warnings.append("chat_metadata: the author's note now goes into the chat, on every turn")
        return {
            "text": text,
            "depth": 4 if depth is None else depth,
            "role": read_role(given["note_role"]) or "system",
        }


def _rest(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in _NOT_KEPT and value != {}}


def _names(values: list[Any]) -> Iterator[str]:
    """A newer header holds the word "unused" in place of both names."""
    return (
        value.strip() for value in values if isinstance(value, str) and value.strip() not in ("", "unused")
    )


def write_chat(chat: Chat) -> bytes:
    return b"\n".join(map(encode_json, [_header(chat), *map(_record, chat.messages)]))


def _header(chat: Chat) -> dict[str, Any]:
    metadata = {**chat.metadata, "variables": dict(chat.variables)}
    if chat.note:
        metadata |= {
            "note_prompt": chat.note["text"],
            "note_depth": chat.note["depth"],
            "note_role": _ROLE_CODES[chat.note["role"]],
            "note_position": _IN_CHAT,
            "note_interval": 1,
        }
    return {
        "chat_metadata": metadata,
        "user_name": chat.user,
        "character_name": next(iter(chat.characters), ""),
    }


def _record(message: ChatMessage) -> dict[str, Any]:
    shown = message.swipes[message.chosen]
    own = {
        "name": message.speaker,
        "is_user": message.role == "user",
        "is_system": message.hidden,
        "mes": shown.text,
    }
    record = own | {key: value for key, value in _details(shown, message.role).items() if key not in own}
    if len(message.swipes) > 1:
        record["swipe_id"] = message.chosen
        record["swipes"] = [swipe.text for swipe in message.swipes]
        record["swipe_info"] = [_details(swipe, message.role) for swipe in message.swipes]
    if any(swipe.state for swipe in message.swipes):
        record["variables"] = [
            {"stat_data": swipe.state, **_MVU_FIELDS} if swipe.state else {} for swipe in message.swipes
        ]
    return record


def _details(swipe: Swipe, role: str) -> dict[str, Any]:
    extra = swipe.rest.get("extra")
    extra = extra if isinstance(extra, dict) else {}
    details = {**swipe.rest, "extra": {"type": "narrator", **extra} if role == "system" else extra}
    if swipe.at is not None:
        details["send_date"] = write_date(swipe.at)
    return details
