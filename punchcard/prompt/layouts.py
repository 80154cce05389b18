"""A prompt as one string, for a text-completion API."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .chat_template import ChatTemplate, Turn
from .lines import Line

if TYPE_CHECKING:
    from .context import Context

LayoutSource = str | os.PathLike[str] | Mapping[str, Any]

# No model's text needs these, so they are broken up whatever the layout.
_SPECIAL_TOKEN = r"<[|｜][^\s|｜<>]{1,64}[|｜]>"


class _Layout(NamedTuple):
    start: str
    headers: Mapping[str, str]
    end: str
    marks: tuple[str, ...] = ()
    # Whether the system text at the top goes without a header.
    bare_start: bool = False

    def render(self, turns: list[Turn], speaker: str | None) -> str:
        pieces, at_top = [self.start], self.bare_start
        for role, content in turns:
            at_top = at_top and role == "system"
            pieces += ["" if at_top else self.headers[role], content, self.end]
        return "".join([*pieces, self.headers[speaker]] if speaker else pieces[:-1])


def _headers(form: str) -> dict[str, str]:
    return {role: form.format(role) for role in ("system", "user", "assistant")}


_LAYOUTS = {
    "chatml": _Layout("", _headers("<|im_start|>{}\n"), "<|im_end|>\n"),
    "llama3": _Layout(
        "<|begin_of_text|>", _headers("<|start_header_id|>{}<|end_header_id|>\n\n"), "<|eot_id|>"
    ),
    "alpaca": _Layout(
        "",
        {"system": "### Input:\n", "user": "### Instruction:\n", "assistant": "### Response:\n"},
        "\n\n",
        marks=("### Input", "### Instruction", "### Response", "<s>", "</s>"),
        bare_start=True,
    ),
}


def as_text(context: "Context", lines: Sequence[Line], source: LayoutSource) -> str:
    """It ends where the model should write: after a header, or inside the message being continued."""
    layout: _Layout | ChatTemplate | None = _LAYOUTS.get(source) if isinstance(source, str) else None
    if layout is None:
        layout = ChatTemplate(source, context.view.timeline.backend.limits, context.now)
    marks = "|".join([_SPECIAL_TOKEN, *(re.escape(mark) for mark in layout.marks)])
    mark_start = re.compile(f"(?={marks}).", re.IGNORECASE | re.DOTALL)
    speakers = {"example_user": context.texts.user, "example_assistant": context.texts.char}
    turns = []
    for line in lines:
        text = f"{speakers.get(line.name, line.name)}: {line.content}" if line.name else line.content
        turns.append(
            Turn("system" if line.role == "developer" else line.role, mark_start.sub(r"\g<0> ", text))
        )
    if context.mode == "continue" and turns and turns[-1].role == "assistant":
        return layout.render(turns, None)
    return layout.render(turns, "user" if context.mode == "impersonate" else "assistant")
