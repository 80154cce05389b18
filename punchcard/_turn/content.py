"""What comes with a message: pictures and tool calls, as the providers' SDKs write them, and variables."""

import base64
import binascii
import io
import json
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import ceil
from typing import Any

from .._base.json import plain_json
from .._base.message import Image, ToolCall
from .._state import Rejection
from .._state.tree import bytes_of
from .._story import Snapshot, Step
from ..errors import UsageError
from ..limits import Limits

_DATA_URL = re.compile(r"data:image/[\w.+-]{1,40};base64,")
_WEB_URL = re.compile(r"https?://\S{1,8000}")
# The most that any of the three providers charges for a picture, and the least that Gemini does.
_MOST_TOKENS, _LEAST_TOKENS = 1600, 258


def as_mapping(value: Any) -> Any:
    """An SDK's object as its JSON; anything else as it is."""
    return value.model_dump(mode="json", exclude_none=True) if hasattr(value, "model_dump") else value


def read_parts(parts: Sequence[object], limits: Limits) -> tuple[str, tuple[Image, ...]]:
    """The texts, a line apart, and the pictures."""
    limits.check("reply_commands", len(parts), "the number of parts in the message")
    texts, images = [], []
    for index, part in enumerate(parts):
        fields = part if isinstance(part, Mapping) else {}
        if fields.get("type") == "text" and isinstance(fields.get("text"), str):
            texts.append(fields["text"])
        elif fields.get("type") == "image_url":
            images.append(read_image(fields.get("image_url"), limits, f"text.{index}.image_url"))
        else:
            raise UsageError(
                f"text.{index}: give a part of the type 'text' or 'image_url', as OpenAI's API has it"
            )
    return "\n".join(texts), tuple(images)


def read_image(given: object, limits: Limits, place: str) -> Image:
    fields = given if isinstance(given, Mapping) else {"url": given}
    url, detail = fields.get("url"), fields.get("detail")
    if not isinstance(detail, str | None) or len(detail or "") > 100:
        raise UsageError(f"{place}.detail: give text, such as 'low'")
    if isinstance(url, str) and _WEB_URL.fullmatch(url):
        return Image(url, _MOST_TOKENS, detail)
    if not isinstance(url, str) or not (header := _DATA_URL.match(url)):
        raise UsageError(f"{place}: give an http(s) address, or a URL such as data:image/png;base64,…")
    limits.check(
        "image_bytes", (len(url.rstrip("=")) - header.end()) * 3 // 4, f"{place}: the picture's size in bytes"
    )
    try:
        return Image(url, _tokens(base64.b64decode(url[header.end() :], validate=True)), detail)
    except (binascii.Error, ValueError):
        raise UsageError(f"{place}: the picture is not valid base64") from None


def _tokens(picture: bytes) -> int:
    """The larger of Anthropic's charge by area and OpenAI's by tiles."""
    import PIL.Image

    with suppress(OSError, ValueError, PIL.Image.DecompressionBombError):
        short, long = sorted(PIL.Image.open(io.BytesIO(picture), formats=("PNG", "JPEG", "WEBP", "GIF")).size)
        scale = min(1, 2048 / long, 768 / short)
        tiles = ceil(short * scale / 512) * ceil(long * scale / 512)
        return min(max(ceil(short * long / 750), 85 + 170 * tiles, _LEAST_TOKENS), _MOST_TOKENS)
    return _MOST_TOKENS


def read_tool_calls(given: object, limits: Limits) -> tuple[ToolCall, ...]:
    """OpenAI's ``tool_calls``, Anthropic's ``tool_use`` blocks, or Gemini's parts or function calls."""
    if not isinstance(given, list | tuple):
        raise UsageError("tool_calls: give a list")
    limits.check("reply_commands", len(given), "the number of tool calls")
    calls = tuple(_tool_call(as_mapping(each), f"tool_calls.{index}") for index, each in enumerate(given))
    limits.check("message_bytes", sum(len(repr(call)) for call in calls), "the size of the tool calls")
    if len({call.id for call in calls}) < len(calls):
        raise UsageError("tool_calls: two have the same id")
    return calls


def _tool_call(given: object, place: str) -> ToolCall:
    outer = _object(given)
    inner = _object(outer.get("function") or outer.get("function_call") or outer)
    name, id = inner.get("name"), outer.get("id") or inner.get("id") or f"call_{secrets.token_hex(8)}"
    if not (isinstance(name, str) and name and isinstance(id, str)):
        raise UsageError(
            f'{place}: give {{"id": …, "type": "function", "function": {{"name": …, "arguments": …}}}}'
        )
    arguments = inner.get("arguments") or inner.get("input") or inner.get("args") or {}
    if not isinstance(arguments, str):
        arguments = json.dumps(plain_json(arguments, f"{place}: its arguments"), ensure_ascii=False)
    signature = _object(_object(outer.get("extra_content")).get("google") or outer).get("thought_signature")
    return ToolCall(id, name, arguments, signature if isinstance(signature, str) else None)


def _object(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def read_tools(given: object, limits: Limits) -> tuple[dict[str, Any], ...]:
    tools = plain_json(given, "tools")
    limits.check("message_bytes", bytes_of(tools), "the size of the tools")
    if not isinstance(tools, list):
        raise UsageError("tools: give a list")
    for index, tool in enumerate(tools):
        function = _object(_object(tool).get("function"))
        is_named = isinstance(function.get("name"), str) and tool.get("type") == "function"
        # A provider's own tool, such as its web search, has another type and is passed on as it is.
        if not is_named and _object(tool).get("type") in (None, "function"):
            raise UsageError(
                f'tools.{index}: give {{"type": "function", "function": {{"name": …, "parameters": …}}}}'
            )
    return tuple(tools)


def refusal_of_variables(before: Snapshot, step: Step, limits: Limits) -> Rejection | None:
    """If the step's variables would make the story's, all together, grow past their limit."""
    names = {
        *(step.variables or ()),
        *(step.unset or ()),
        *(each["name"] for each in step.secret_variables or ()),
    }
    after = before.after(before.data, [step])
    if _bytes_of_variables(after, names) <= _bytes_of_variables(before, names):
        return None
    if _bytes_of_variables(after, {*after.variables, *after.secret_variables}) <= limits.state_bytes:
        return None
    cause = f"a story's variables may hold at most {limits.state_bytes:,} bytes (limit: state_bytes)"
    return Rejection("invalid_value", "", "the variables that its prompt set", cause)


def _bytes_of_variables(snapshot: Snapshot, names: set[str]) -> int:
    public = {name: snapshot.variables[name] for name in names if name in snapshot.variables}
    secret = [{name: each.get("value")} for name in names for each in snapshot.secret_variables.get(name, ())]
    return bytes_of(public) + sum(map(bytes_of, secret))
