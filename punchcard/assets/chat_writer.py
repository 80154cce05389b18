"""Writes the ``.jsonl`` that SillyTavern opens."""

from datetime import UTC, datetime
from typing import Any

from .chat import Chat, ChatMessage
from .files import encode_json

_ROLE_CODES = {"system": 0, "user": 1, "assistant": 2}
_IN_CHAT = 1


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
    extra = {"type": "narrator"} if message.role == "system" else {}
    record = {
        "name": message.speaker,
        "is_user": message.role == "user",
        "is_system": message.hidden,
        **_sent(message.at),
        "mes": message.text,
        "extra": extra,
    }
    if len(message.swipes) > 1:
        record["swipe_id"] = message.chosen
        record["swipes"] = [swipe.text for swipe in message.swipes]
        record["swipe_info"] = [{**_sent(swipe.at), "extra": extra} for swipe in message.swipes]
    return record


def _sent(at: datetime | None) -> dict[str, str]:
    if at is None:
        return {}
    return {"send_date": at.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")}
