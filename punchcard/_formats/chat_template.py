"""A model's own chat template, run in the sandbox as Hugging Face would run it."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from .._assets.files import decode_text, parse_document, read_bytes
from .._assets.kinds import other_kind
from .._base.message import Message
from .._base.meter import Meter
from .._lang.jinja import MessagePart, Sandbox, Source
from ..errors import AssetError, TemplateError, UsageError
from ..limits import Limits
from .conversation import BEGIN, by_turn, joined, with_two_roles

_INLINE = "<chat template>"
_NAMED_TOKENS = ("bos_token", "eos_token", "unk_token", "pad_token")
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation\b")
# What a template writes around a turn: a tag, a bracketed word, or a heading that names a role.
MARK = re.compile(
    r"<<?/?(?!think>)[\w|｜▁:.-]{1,64}>>?|\[/?[A-Z_]{2,32}\]|### ?\w{1,32}"
    r"|(?:USER|ASSISTANT|SYSTEM|HUMAN|User|Assistant|System|Human):"
)
# No model's text needs these, so they are broken up whatever the layout.
_SPECIAL_TOKEN = r"<[|｜][^\s|｜<>]{1,64}[|｜]>"
_OPEN_END = "\ue000\ue001\ue000"


class Defuser:
    """Puts a space after the first character of each role token, so that no text can forge a turn.

    Those are every ``<|…|>`` token and the ``marks``: a layout's own, and its model's special tokens.
    """

    def __init__(self, marks: Iterable[str]) -> None:
        pattern = "|".join([_SPECIAL_TOKEN, *map(re.escape, marks)])
        self._start = re.compile(f"(?=({pattern})).", re.IGNORECASE | re.DOTALL)

    def __call__(self, text: str, trusted: Sequence[tuple[int, int]] = ()) -> str:
        """A token stays whole if it lies within one of the ``trusted`` spans, which are in order."""

        def broken(found: re.Match[str]) -> str:
            index = bisect_right(trusted, (found.start(), len(text)))
            return found[0] if index and found.end(1) <= trusted[index - 1][1] else f"{found[0]} "

        return self._start.sub(broken, text)


class _Refusal(TemplateError):
    """The template's own ``raise_exception``."""


class ChatTemplate:
    def __init__(self, config: Mapping[str, Any], file: str, limits: Limits, now: datetime) -> None:
        self._file = file
        self._text = _default_template(config, self._file)
        limits.check("template_bytes", len(self._text), f"{self._file}: the template's size")
        self._limits, self._now = limits, now
        self._tokens = {name: _token(config.get(name)) for name in _NAMED_TOKENS}
        marks = {*MARK.findall(self._text), *self._tokens.values(), *_special_tokens(config)}
        self.marks = tuple(sorted(mark for mark in marks if len(mark.strip()) > 1))

    def render(self, turns: list[Message], speaker: str | None) -> str:
        """``speaker`` writes next; ``None`` leaves the last turn open."""
        if speaker == "assistant":
            return self._adapted(turns, True)
        last = Message(speaker, "") if speaker else turns[-1]
        opened = [*(turns if speaker else turns[:-1]), replace(last, text=last.text + _OPEN_END)]
        text, found, _ = self._adapted(opened, False).rpartition(_OPEN_END)
        if not found:
            raise TemplateError("it does not print the last message", file=self._file)
        return text

    def stop(self) -> list[str]:
        """The end of the text, and whatever the template writes after a reply."""
        asked = [Message("user", "Hello."), Message("assistant", _OPEN_END), Message("user", "Again.")]
        after = self._adapted(asked, True).partition(_OPEN_END)[2]
        ends = [*MARK.findall(after.partition("Again.")[0])[:1], self._tokens["eos_token"]]
        return list(dict.fromkeys(filter(None, ends)))

    def _adapted(self, turns: list[Message], reply: bool) -> str:
        """Many templates refuse or drop a system message below the top, or two turns of one role."""
        for attempt in (turns, _alternating(turns, keep_system=True)):
            try:
                text = self._run(attempt, reply)
            except _Refusal:
                continue
            if all(turn.text.strip() in text for turn in attempt if turn.role == "system"):
                return text
        attempt = _alternating(turns, keep_system=False)
        text = self._run(attempt, reply)
        if attempt[0].text.strip() not in text:
            raise TemplateError("it leaves out the text of the messages", file=self._file)
        return text

    def _run(self, turns: list[Message], reply: bool) -> str:
        names = {
            **self._tokens,
            "messages": [{"role": turn.role, "content": turn.text} for turn in turns],
            "add_generation_prompt": reply,
            "tools": None,
            "documents": None,
            "raise_exception": self._refuse,
            "strftime_now": self._strftime,
        }
        body = _GENERATION_TAG.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true"), self._text)
        # Inside one message, the text gets a preset's trimming of blocks, which is also Hugging Face's.
        text = '{% message "system", strip=false %}\n' + body.removesuffix("\n") + "{%+ endmessage %}"
        sandbox = Sandbox(lambda name: None, self._limits)
        try:
            parts = sandbox.render(Source(text, self._file), names, Meter(self._limits))
        except TemplateError as error:
            raise type(error)(error.cause, file=self._file, line=error.line and error.line - 1) from None
        return "".join(part.message.text for part in parts if isinstance(part, MessagePart))

    def _refuse(self, cause: object) -> NoReturn:
        raise _Refusal(str(cause)[:500], file=self._file)

    def _strftime(self, layout: object) -> str:
        # Widths are left out, as one could ask for any amount of padding.
        return re.sub(r"%-?[A-Za-z%]", lambda code: self._now.strftime(code[0]), str(layout)[:200])


def _alternating(turns: list[Message], *, keep_system: bool) -> list[Message]:
    """At most one system turn, then the user and the assistant by turns."""
    turns = list(map(joined, by_turn(with_two_roles(turns, system=keep_system))))
    top = sum(turn.role == "system" for turn in turns)
    if top == len(turns) or turns[top].role != "user":
        turns.insert(top, Message("user", BEGIN))
    return turns


def read_layout(source: object, limits: Limits) -> tuple[Mapping[str, Any], str]:
    if isinstance(source, Mapping):
        return source, _INLINE
    if isinstance(source, str) and ("{{" in source or "{%" in source):
        return {"chat_template": source}, _INLINE
    if not isinstance(source, str | os.PathLike) or not (os.path.exists(source) or Path(source).suffix):
        raise UsageError(
            f"layout: {source!r:.60} is not one of preset, plain, chatml, llama3 and alpaca, "
            "a chat template, or the path of a tokenizer_config.json or an instruct template"
        )
    path = Path(source, "tokenizer_config.json") if os.path.isdir(source) else Path(source)
    config = parse_document(path, limits).data if path.suffix.lower() == ".json" else {}
    if not isinstance(config, dict):
        raise AssetError("is not a tokenizer's configuration", file=str(path))
    if other_kind(config):
        return config, str(path)
    template = path.with_name("chat_template.jinja") if path.suffix.lower() == ".json" else path
    if template is path or template.is_file():
        text = decode_text(read_bytes(template, limits), str(template))[0]
        return {**config, "chat_template": text}, str(template)
    return config, str(path)


def _default_template(config: Mapping[str, Any], file: str) -> str:
    found = config.get("chat_template")
    if isinstance(found, list):
        named = (each for each in found if isinstance(each, Mapping) and each.get("name") == "default")
        found = next((each.get("template") for each in named), None)
    if not isinstance(found, str):
        raise AssetError("there is no default chat template", file=file, field="chat_template")
    return found


def _token(value: object) -> str:
    text = value.get("content") if isinstance(value, Mapping) else value
    return text if isinstance(text, str) else ""


def _special_tokens(config: Mapping[str, Any]) -> Iterator[str]:
    added, extra = config.get("added_tokens_decoder"), config.get("additional_special_tokens")
    for token in added.values() if isinstance(added, Mapping) else ():
        if isinstance(token, Mapping) and token.get("special"):
            yield _token(token)
    yield from map(_token, extra if isinstance(extra, list) else ())
