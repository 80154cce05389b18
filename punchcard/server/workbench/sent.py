"""The As sent panel: a provider's request, and how much of it the last one left in the provider's cache."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ... import Preset, Prompt, Session
from ...authoring.explain import cached_prefix, shared_start
from ...authoring.story import previous_turn
from ...errors import PunchcardError
from .drafts import View

Format = Literal[
    "openai",
    "no_system",
    "as_written",
    "anthropic",
    "gemini",
    "preset",
    "plain",
    "chatml",
    "llama3",
    "alpaca",
]


class _Block(NamedTuple):
    role: str
    text: str
    is_marked: bool = False


@dataclass
class SentBlock:
    """``cached`` and ``fresh`` join to its text. ``is_marked``: it carries Anthropic's ``cache_control``."""

    role: str
    cached: str
    fresh: str
    is_marked: bool


@dataclass
class SentPanel:
    """``broken_by`` is the first section that differs from the last prompt, unless this only adds to it."""

    blocks: list[SentBlock]
    request: str = ""
    error: str = ""
    cached_tokens: int | None = None
    broken_by: str | None = None
    reason: str = ""


def sent_panel(session: Session, prompt: Prompt, preset: Preset, view: View, format: Format) -> SentPanel:
    try:
        request = _request(prompt, format)
    except PunchcardError as error:
        return SentPanel([], error=str(error))
    panel, before = SentPanel([], json.dumps(request, ensure_ascii=False, indent=2)), []
    earlier = _earlier(session, preset, view)
    if earlier is not None:
        before = list(_blocks(_request(earlier, format)))
    blocks, agrees = list(_blocks(request)), True
    for index, (role, text, is_marked) in enumerate(blocks):
        old = before[index] if agrees and index < len(before) else None
        shared = shared_start(old.text, text) if old and old.role == role else ""
        agrees = old is not None and old[:2] == (role, text)
        panel.blocks.append(SentBlock(role, shared, text[len(shared) :], is_marked))
    if earlier is not None:
        prefix = cached_prefix(earlier, prompt, session.count_tokens)
        panel.broken_by, panel.reason = prefix.broken_by, prefix.reason
        # In this shape, which may part from the last request earlier than the messages as written do.
        shared_tokens = sum(session.count_tokens(each.cached) for each in panel.blocks)
        panel.cached_tokens = min(shared_tokens, prefix.tokens)
    return panel


def _earlier(session: Session, preset: Preset, view: View) -> Prompt | None:
    at = previous_turn(session, view.at)
    # The actor may have joined since.
    with suppress(PunchcardError):
        if at is not None:
            return view.model_copy(update={"at": at, "mode": "normal"}).render(session, preset)
    return None


def _request(prompt: Prompt, format: Format) -> dict[str, Any]:
    match format:
        case "openai":
            return prompt.to_openai()
        case "no_system" | "as_written":
            return prompt.to_openai(shape=format)
        case "anthropic":
            return prompt.to_anthropic()
        case "gemini":
            return prompt.to_gemini()
    return prompt.to_text(format)


def _blocks(request: dict[str, Any]) -> Iterator[_Block]:
    if "prompt" in request:
        yield _Block("prompt", request["prompt"])
    system = request.get("system") or request.get("config", {}).get("system_instruction")
    messages = request.get("messages") or request.get("contents") or []
    for message in [{"role": "system", "content": system}, *messages]:
        content = message.get("content") or message.get("parts") or []
        for part in [{"text": content}] if isinstance(content, str) else content:
            text = part["text"] if "text" in part else f"[{part.get('type') or next(iter(part))}]"
            yield _Block(message["role"], text, "cache_control" in part)
        for call in message.get("tool_calls", ()):
            yield _Block(message["role"], json.dumps(call, ensure_ascii=False))
