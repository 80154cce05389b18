"""A rendered prompt, its receipt, and the trace that says why it is what it is. All are frozen data."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NoReturn

from itsdangerous import BadData, URLSafeSerializer

from .._base.cache import cached_property
from .._base.json import refuses_long_integers
from .._formats import Conversation, LayoutSource, to_anthropic, to_gemini, to_openai, to_text
from .._lore import LoreDecision
from ..errors import ConflictError, UsageError
from .inputs import Effects, ScriptRun
from .memory import MemoryDecision
from .names import Punchcards

# Raise the number when a field of ``Effects`` changes its meaning. A new one needs only a default.
_RECEIPT = "punchcard receipt 1"


@dataclass(frozen=True, slots=True, kw_only=True)
class Section:
    """One message of the template, one injection, or the whole history.

    ``tokens`` is what it takes, or would have taken. ``dropped`` counts its messages that were left out.
    """

    label: str
    role: str | None
    tokens: int
    kept: bool
    messages: int
    dropped: int
    reason: str
    file: str
    line: int
    # Kept or not. The history has none.
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Trace:
    """It holds only what the actor may know.

    ``resolved`` lists the dotted paths that were computed. ``labels`` and ``message_tokens`` have each
    message's section and size. ``window_start`` is the id of the oldest turn in the history, if it has one.
    """

    turn: int
    actor: str
    mode: str
    budget: int
    resolved: list[str]
    sections: list[Section]
    labels: list[str]
    message_tokens: list[int]
    window_start: int | None
    lore: Sequence[LoreDecision]
    memories: Sequence[MemoryDecision]
    warnings: list[str]
    scripts: Sequence[ScriptRun] = ()


class Receipt:
    """Rendering stores nothing, so a receipt holds the effects itself, signed with the session's key.

    It is signed only when it is printed, as most never leave the process.
    """

    def __init__(self, effects: Effects, key: str) -> None:
        self.payload, self.key = json.dumps(vars(effects)), key

    @cached_property
    def signed(self) -> str:
        return _signer(self.key).dumps(json.loads(self.payload))


@refuses_long_integers
class Prompt:
    """What to send to the model. Pass it, or its ``receipt``, to ``append`` with the reply.

    It is a value: it compares, pickles and outlives its session. Only ``punchcards`` needs the store.
    """

    __slots__ = ("_conversation", "_punchcards", "_receipt", "_trace")
    _conversation: Conversation
    _receipt: Receipt | str
    _trace: Trace
    _punchcards: Punchcards | None

    def __init__(
        self,
        conversation: Conversation,
        receipt: Receipt | str,
        trace: Trace,
        punchcards: Punchcards | None = None,
    ) -> None:
        for name, value in zip(self.__slots__, (conversation, punchcards, receipt, trace), strict=True):
            object.__setattr__(self, name, value)

    @property
    def messages(self) -> list[dict[str, Any]]:
        """OpenAI-style dicts as the template wrote them. Many models refuse these: send ``to_openai()``."""
        messages: list[dict[str, Any]] = self.to_openai(shape="as_written")["messages"]
        return messages

    @property
    def text(self) -> str:
        """The contents, with a blank line between them."""
        return "\n\n".join(line.message.text for line in self._conversation.lines)

    @property
    def tokens(self) -> int:
        """Each message's content and name, four more for its frame, and the tools. Never above the budget."""
        return self._conversation.tokens

    @property
    def receipt(self) -> str:
        """Stands for this prompt in any process that opens the same store."""
        return self._receipt if isinstance(self._receipt, str) else self._receipt.signed

    @property
    def trace(self) -> Trace:
        return self._trace

    @property
    def punchcards(self) -> Punchcards:
        if self._punchcards is None:
            raise UsageError(
                "a copied prompt has no Punchcards: use session.punchcards(at=prompt.trace.turn)"
            )
        return self._punchcards

    def to_openai(self, *, shape: str = "portable") -> dict[str, Any]:
        """The keyword arguments of ``client.chat.completions.create``, less the model.

        ``"portable"`` has one system message, first, then the user and the assistant in strict turn, which
        any chat template takes. ``"no_system"`` has no system message. ``"as_written"`` is ``messages``.
        """
        return to_openai(self._conversation, shape)

    def to_anthropic(self, *, cache: bool = True) -> dict[str, Any]:
        """The keyword arguments of ``client.messages.create``, less the model and ``max_tokens``.

        With ``cache``, the system text and the history are marked up to where the next prompt will agree.
        """
        return to_anthropic(self._conversation, cache=cache)

    def to_gemini(self) -> dict[str, Any]:
        """The keyword arguments of ``client.models.generate_content``, less the model."""
        return to_gemini(self._conversation)

    def to_text(self, layout: LayoutSource = "preset") -> dict[str, Any]:
        """``prompt`` and ``stop`` for a text-completion API. ``layout`` is as for ``as_text``."""
        return to_text(self._conversation, layout)

    def as_text(self, layout: LayoutSource) -> str:
        """The prompt for a text-completion API, with the role tokens in its texts broken up.

        ``layout`` is ``"preset"``, ``"plain"``, ``"chatml"``, ``"llama3"`` or ``"alpaca"``; a model's
        chat template, as Jinja source or a ``tokenizer_config.json``; or a SillyTavern instruct template.
        """
        text: str = to_text(self._conversation, layout, with_stop=False)["prompt"]
        return text

    def __reduce__(self) -> tuple[type["Prompt"], tuple[Conversation, str, Trace]]:
        return Prompt, (self._conversation, self.receipt, self._trace)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prompt) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash(self.receipt)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Prompt is frozen")

    def __repr__(self) -> str:
        return f"<Prompt of {len(self._conversation.lines)} messages, {self.tokens:,} tokens>"


def sent_prefill(prompt: Prompt) -> str:
    """The end of ``to_openai()`` that the model is to go on with, if any."""
    return prompt.to_openai()["messages"][-1]["content"] if prompt._conversation.has_prefill else ""


def read_receipt(prompt: object, key: str) -> Effects:
    """Of a ``Prompt`` or its receipt, which must be from the session that has this key."""
    if not isinstance(prompt, Prompt | str):
        raise UsageError("prompt: give the Prompt that this reply answers, or its receipt")
    if isinstance(prompt, Prompt) and isinstance(own := prompt._receipt, Receipt) and own.key == key:
        return Effects(**json.loads(own.payload))
    receipt = prompt if isinstance(prompt, str) else prompt.receipt
    try:
        given = _signer(key).loads(receipt.encode("utf-8", "replace"))
    except BadData:
        raise ConflictError("this is not a prompt of this session, or its receipt: render again") from None
    return Effects(**{each.name: given[each.name] for each in fields(Effects) if each.name in given})


def _signer(key: str) -> URLSafeSerializer:
    return URLSafeSerializer(key, _RECEIPT, serializer=json, signer_kwargs={"digest_method": hashlib.sha256})
