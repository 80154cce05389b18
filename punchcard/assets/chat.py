"""Chats as SillyTavern keeps them: one line of messages, each with the swipes that were tried."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True, slots=True)
class Swipe:
    """``rest`` holds the fields that only SillyTavern reads, such as the model's name and its reasoning."""

    text: str
    at: datetime | None = None
    rest: Mapping[str, Any] = field(default_factory=dict)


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
