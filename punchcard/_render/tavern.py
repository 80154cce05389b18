"""The template's ``tavern()``: the pieces of a prompt, cut and joined as SillyTavern does."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, ClassVar

from .._access import secrets_in
from .._assets.preset.prompt_order import read_switches
from .._base.cache import cached_property
from .._lang.jinja import Exposed, HistoryPart
from .._lang.macros import SPACE, example_blocks, example_turns, split_at_original
from ..errors import UsageError
from .budget import TOP_TO_BOTTOM
from .history import Printer
from .inputs import Inputs, Log
from .lore import LoreView, place_of, story_injections
from .scripts import Scripts
from .text_completion import TextCompletion
from .texts import Texts

# In the order in which SillyTavern expands them, before the lore and the preset.
_FIELDS = (
    *("system_prompt", "mes_example", "description", "personality", "persona", "scenario"),
    *("post_history_instructions", "depth_prompt", "creator_notes"),
)
_USUAL_ORDER = 100

Piece = dict[str, Any]


class Tavern(Exposed):
    template_names: ClassVar[frozenset[str]] = frozenset(
        {"field", "persona", "override", "lore", "examples", "injections", "last_message", "nudge"}
        | {"scripts", "is_group", "continuing", "is_on", "switched_on", "text_completion"}
    )

    def __init__(
        self,
        inputs: Inputs,
        log: Log,
        texts: Texts,
        lore: LoreView,
        own_scripts: Scripts,
        /,
        scripts: Sequence[Any] | None = None,
        card_scripts: bool | None = None,
    ) -> None:
        self._inputs, self._texts, self._lore = inputs, texts, lore
        self._log = log
        self._switches, warnings = read_switches(inputs.options)
        log.warnings += warnings
        self.is_group = len(inputs.view.setup.cards) > 1
        self._newest = next(inputs.view.shown(), None)
        self.continuing = inputs.mode == "continue" and self._newest is not None
        own_scripts.choose(inputs.options.get("regex_scripts") if scripts is None else scripts, card_scripts)
        own_scripts.first_depth = -self.continuing
        self.scripts = own_scripts
        lore.scan_updates_too()
        for name in _FIELDS:
            texts.field(name)
        lore.run_scan()

    def is_on(self, key: str, default: bool) -> bool:
        """Whether a converted preset's prompt is switched on."""
        return self._switches.get(key, default)

    def switched_on(self, keys: str) -> dict[str, list[Piece]]:
        """Of these disabled prompts, those that are switched on, with their macros run in this order."""
        options, found = self._inputs.options, {"messages": list[Piece](), "in_chat": list[Piece]()}
        for key in filter(self._switches.get, str(keys).split()):
            try:
                place, text = options["switched_off_places"][key], options["switched_off"][key]
                if self._inputs.mode in place["modes"]:
                    piece = {**place, "text": self._texts.preset_text(str(text))}
                    if place["printed"]:
                        found["messages" if place["depth"] is None else "in_chat"].append(piece)
            except (KeyError, TypeError):
                raise UsageError(f"options.switched_off_places: has no whole entry for {key!r:.60}") from None
        return found

    def text_completion(self, context: Mapping[str, Any], prompts: Mapping[str, Any]) -> TextCompletion:
        if not isinstance(prompts, Mapping):
            raise UsageError("options.prompts: give a mapping with 'main' and 'post_history'")
        return TextCompletion(self._inputs, self._log, self._texts, self._example_blocks(), context, prompts)

    def field(self, name: str) -> str:
        return self._texts.field(name)

    @property
    def persona(self) -> str:
        return self._texts.persona()

    def override(self, name: str, text: str) -> str:
        """The card's text if it has one, with the preset's at its first ``{{original}}``."""
        first, *others = split_at_original(self._texts.field(name))
        return "".join([first, text, *others]) if others else first or text

    def lore(self, position: str, frame: str = "") -> str:
        """The lore ``"before"`` or ``"after"`` the card, at each ``{0}`` of the frame."""
        if position not in ("before", "after"):
            raise UsageError('lore() takes "before" or "after"')
        text: str = getattr(self._lore, position)
        if not text or not frame.strip(SPACE):
            return text
        frame = self._texts.preset_text(frame)
        self._texts.meter.charge(len(text) * frame.count("{0}"))
        return frame.replace("{0}", text)

    @cached_property
    def examples(self) -> list[list[Piece]]:
        return [list(self._example_lines(block)) for block in self._example_blocks()]

    def injections(
        self,
        placed: Sequence[Piece | list[Piece]],
        *,
        prefill: bool = False,
        stand_in: str = "",
        before_lore: Piece | None = None,
    ) -> list[Piece]:
        """From top to bottom, one for each depth, order and role, with the note, depth prompt and lore."""
        groups: dict[tuple[int, float, int], list[Piece]] = {}
        flat = (piece for each in placed for piece in (each if isinstance(each, list) else [each]))
        for (depth, order, role), run in groupby(sorted(flat, key=_spot), key=_spot):
            groups[depth, order, role] = [_joined([piece for piece in run if piece["text"]])]
        own = [*self._story_injections(), *filter(None, [before_lore])]
        for piece in sorted(own, key=lambda piece: piece.get("label") == "lore"):
            groups.setdefault(_spot(piece), []).append(piece)
        merged = [
            {"role": TOP_TO_BOTTOM[role], "depth": -height, **_joined(_trimmed(groups[height, order, role]))}
            for height, order, role in sorted(groups)
        ]
        pieces = [piece for piece in merged if piece["text"]]
        if self._inputs.mode == "continue":
            # The continued message is out of the history. SillyTavern counts it towards depths unless
            # it is a prefill, so then each text sits one message lower in what is left.
            return pieces if prefill else [_one_lower(piece) for piece in pieces]
        return self._with_stand_in(pieces, stand_in) if stand_in.strip(SPACE) else pieces

    def last_message(self, names: object = None) -> Piece | None:
        if self._newest is None:
            return None
        part = HistoryPart(names=names)
        message = Printer(self._inputs, part, self.scripts).scripted(*self._newest, -1).message
        return {"role": message.role, "name": message.name, "text": message.text}

    def nudge(self, text: str) -> str:
        """``{{lastChatMessage}}`` is the message being continued."""
        view = self._inputs.view
        last = view.named(view.text_of(self._newest[0])).strip(SPACE) if self._newest else ""
        expand = partial(self._texts.preset_text, text, extra={"lastchatmessage": last})
        return self._texts.taint.within(expand, secrets_in(self._newest[0].access if self._newest else None))

    def _example_blocks(self) -> list[str]:
        top, bottom = self._lore.examples_top, self._lore.examples_bottom
        texts = (*reversed(top), self._texts.field("mes_example"), *bottom)
        return [block for text in texts for block in example_blocks(text.replace("\r", ""))]

    def _example_lines(self, block: str) -> Iterator[Piece]:
        user = self._texts.user
        for speaker, text in example_turns(block, user, (self._texts.char, *self._texts.group())):
            self._texts.meter.tick()
            name = "example_user" if speaker == user else "example_assistant"
            yield {"name": name, "text": f"{speaker}: {text}" if self.is_group else text}

    def _story_injections(self) -> Iterator[Piece]:
        note = self._texts.preset.expand(self._texts.field("note", raw=True))
        lore = self._lore
        note = "\n".join(["\n".join(lore.note_top), note, "\n".join(lore.note_bottom)])
        return (each._asdict() for each in story_injections(self._texts, note, lore.at_depth))

    def _with_stand_in(self, pieces: list[Piece], text: str) -> list[Piece]:
        """It takes the user's turn when the user has said nothing since the last reply."""
        if self._newest is not None and self._newest[1].role == "user":
            return pieces
        text = self._texts.preset_text(text.strip(SPACE))
        stand_in = {"label": "stand-in", "text": text, "depth": 0, "role": "user"}
        if self._inputs.mode == "impersonate":
            return [*pieces, stand_in]
        above = [_one_lower(piece) for piece in pieces if piece["depth"]]
        return [*above, stand_in, *pieces[len(above) :]]


def _spot(piece: Piece) -> tuple[int, float, int]:
    depth, role = place_of(piece)
    return -depth, piece.get("order", _USUAL_ORDER), TOP_TO_BOTTOM.index(role)


def _trimmed(pieces: list[Piece]) -> list[Piece]:
    return [{**piece, "text": text} for piece in pieces if (text := piece["text"].strip(SPACE))]


def _joined(pieces: list[Piece]) -> Piece:
    label = " + ".join(piece.get("label", "injection") for piece in pieces)
    return {"label": label, "text": "\n".join(piece["text"] for piece in pieces)}


def _one_lower(piece: Piece) -> Piece:
    return {**piece, "depth": max(piece["depth"] - 1, 0)}
