"""Runs a preset's template, and fits what it emits."""

from collections.abc import Mapping

from ..assets.library import Library
from ..assets.preset import Preset, main_template
from ..cache import Cache
from ..limits import MB
from ..memory import Search
from ..memory.lifecycle import Outlines
from ..sandbox import Sandbox, Source
from .budget import Fit, fit
from .context import Context
from .memory_view import settle_recall
from .result import Prompt
from .template_names import TemplateNames
from .tokens import Counter
from .transcript import Transcript

MODES = ("normal", "continue", "impersonate")


class Renderer:
    def __init__(self, library: Library, counter: Counter, search: Search) -> None:
        self.search = search
        self.outlines = Outlines()
        self.library = library
        self.counter = counter
        # By session number and the style of printing, which holds the actor.
        self.transcripts: Cache[tuple[int, str], Transcript] = Cache(48 * MB)
        self._sandboxes: Cache[Mapping[str, str], Sandbox] = Cache(64)

    def render(self, context: Context) -> Prompt:
        self.counter.tokenizer  # noqa: B018  Loading it is no part of the template's time.
        with context.metered():
            names, fitted = self._run(context)
            if context.window_depth not in (None, fitted.window.depth):
                context.restart(fitted.window.depth)
                names, fitted = self._run(context)
            context.window_depth = fitted.window.depth
            settle_recall(context, fitted)
            return Prompt(names, fitted)

    def render_text(self, context: Context, source: str, given: Mapping[str, object]) -> str:
        with context.metered() as meter:
            names = TemplateNames(context, given)
            return self._sandbox(context.preset).render_text(Source(source, "<string>"), names, meter)

    def _run(self, context: Context) -> tuple[TemplateNames, Fit]:
        names, preset = TemplateNames(context), context.preset
        self._sandbox(preset).render(main_template(preset), names, context.meter, context.parts)
        return names, fit(context, context.parts, floor=context.window_depth or context.unarchived)

    def _sandbox(self, preset: Preset) -> Sandbox:
        templates = preset.templates

        def load(name: str) -> Source | None:
            return Source(templates[name], name) if name in templates else self.library.template(name)

        return self._sandboxes.fetch(templates, lambda: Sandbox(load, self.library.limits))
