"""What goes inside the history: the author's note, the card's depth prompt, lore and placed messages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..assets.chat_completion_order import whole_number
from ..sandbox import HistoryPart, MessagePart
from ..timeline.record import ROLES
from .lines import Line

if TYPE_CHECKING:
    from .context import Context

_ORDER = 100
_DEPTH = 4
TOP_TO_BOTTOM = ("assistant", "user", "system", "developer")


def injections(context: "Context", history: HistoryPart) -> list[MessagePart]:
    """Those of one depth and role share a message."""
    lore, texts = context.lore, context.texts
    note = "\n".join(text for text in (*lore.note_top, texts.field("note"), *lore.note_bottom) if text)
    pieces = [("note", note, context.note)]
    if (depth_prompt := depth_prompt_of(context)) is not None:
        pieces.append(("depth prompt", texts.field("depth_prompt"), depth_prompt))
    pieces += [("lore", each.text, {"depth": each.depth, "role": each.role}) for each in lore.at_depth]
    merged: dict[tuple[int, str], MessagePart] = {}
    for label, text, place in pieces:
        if text := text.strip():
            depth, role = place_of(place)
            part = MessagePart(role, text, None, label, None, depth, _ORDER, history.file, history.line, {})
            if earlier := merged.get((depth, role)):
                part = replace(part, text=f"{earlier.text}\n{text}", label=f"{earlier.label} + {label}")
            merged[depth, role] = part
    return list(merged.values())


def depth_prompt_of(context: "Context") -> Mapping[str, Any] | None:
    extensions = context.entity(context.card).child("extensions")
    node = extensions.child("depth_prompt") if extensions and extensions.kind == "object" else None
    fields = None if node is None else node.to_display()
    return fields if isinstance(fields, Mapping) else None


def place_of(fields: Mapping[str, Any]) -> tuple[int, str]:
    """A patch can put anything here, so what makes no sense takes the default."""
    depth, role = fields.get("depth"), fields.get("role")
    depth = whole_number(depth, _DEPTH)
    return depth if depth >= 0 else _DEPTH, role if role in ROLES else "system"


def interleave(history: list[Line], placed: Sequence[tuple[MessagePart, Line]]) -> list[Line]:
    """Depth 0 is after the newest message. A depth past the oldest one is the top."""

    def position(item: tuple[MessagePart, Line]) -> tuple[float, float, int]:
        part = item[0]
        depth = part.depth if isinstance(part.depth, int) else float("inf")
        return -depth, part.order, TOP_TO_BOTTOM.index(part.role)

    lines: list[Line] = []
    done = 0
    for part, line in sorted(placed, key=position):
        index = max(len(history) - part.depth, 0) if isinstance(part.depth, int) else 0
        lines += [*history[done:index], line]
        done = index
    return lines + history[done:]
