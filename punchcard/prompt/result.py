"""A rendered prompt."""

from ..cache import cached_property
from ..errors import ConflictError, UsageError
from .budget import Fit
from .context import Context
from .effects import Effects, from_receipt, to_receipt
from .layouts import LayoutSource, as_text
from .punchcards import Punchcards
from .template_names import TemplateNames
from .trace import Trace, sections, warnings


class Prompt:
    """What to send to the model. Pass it, or its ``receipt``, to ``append`` with the reply."""

    def __init__(self, names: TemplateNames, fit: Fit) -> None:
        context = names.context
        self._names = names
        self._fit = fit
        self._lines = fit.lines(context.renderer.counter)
        # Taken now, so that reading the Punchcards later changes nothing.
        self._effects = context.effects()
        self._key = context.view.timeline.row.uid
        self._resolved = list(context.resolved)
        self._warnings = warnings(context)
        self._scan = context.lore.scan
        self._recalled = tuple(context.recalled)

    @property
    def messages(self) -> list[dict[str, str]]:
        """Plain OpenAI-style dicts, in a new list each time."""
        return [line.to_dict() for line in self._lines]

    @property
    def text(self) -> str:
        """The contents, with a blank line between them."""
        return "\n\n".join(line.content for line in self._lines)

    def as_text(self, layout: LayoutSource) -> str:
        """The prompt for a text-completion API, with the role tokens in its texts broken up.

        ``layout`` is ``"chatml"``, ``"llama3"``, ``"alpaca"``, or a model's own chat template: its Jinja
        source, or a ``tokenizer_config.json`` as a path or a mapping.
        """
        return as_text(self._names.context, self._lines, layout)

    @property
    def tokens(self) -> int:
        """Each message's content, and four more for its frame. Never above the budget."""
        return sum(line.tokens for line in self._lines)

    @property
    def receipt(self) -> str:
        """Stands for this prompt in any process that opens the same store."""
        return to_receipt(self._effects, self._key)

    @property
    def punchcards(self) -> Punchcards:
        return Punchcards(self._names)

    @property
    def trace(self) -> Trace:
        return self._trace

    @cached_property
    def _trace(self) -> Trace:
        context = self._names.context
        return Trace(
            budget=context.budget,
            resolved=self._resolved,
            sections=sections(context, self._fit),
            labels=[line.label for line in self._lines],
            lore=() if self._scan is None else self._scan.decisions,
            memories=self._recalled,
            warnings=self._warnings,
        )

    def __repr__(self) -> str:
        return f"<Prompt of {len(self._lines)} messages, {self.tokens:,} tokens>"


def workings(prompt: Prompt) -> tuple[Context, Fit]:
    """For the authoring tools, which also need what was left out."""
    return prompt._names.context, prompt._fit


def effects_of(prompt: object, key: str) -> Effects:
    """Of a ``Prompt`` or its receipt, which must be from the session that has this key."""
    if isinstance(prompt, str):
        return from_receipt(prompt, key)
    if not isinstance(prompt, Prompt):
        raise UsageError("prompt: give the Prompt that this reply answers, or its receipt")
    if prompt._key != key:
        raise ConflictError("this prompt was rendered for another session")
    return prompt._effects
