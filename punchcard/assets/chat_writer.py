"""Writes the ``.jsonl`` that SillyTavern opens."""

from datetime import UTC
from typing import Any

from .chat import Chat, ChatMessage, Swipe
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
    return record


def _details(swipe: Swipe, role: str) -> dict[str, Any]:
    extra = swipe.rest.get("extra")
    extra = extra if isinstance(extra, dict) else {}
    details = {**swipe.rest, "extra": {"type": "narrator", **extra} if role == "system" else extra}
    if swipe.at is not None:
        details["send_date"] = (
            swipe.at.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        )
    return details
