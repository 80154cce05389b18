"""What several commands share: their options, opening what those name, and reporting."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from typer import Option

from .. import (
    DEFAULT_PRESET,
    LLM,
    AssetFile,
    Card,
    Lorebook,
    Preset,
    Runtime,
    card_warnings,
    load_preset,
)
from .. import open as open_runtime
from ..errors import NotFoundError, UsageError

CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_log = logging.getLogger("punchcard")
_Read = TypeVar("_Read", Card, Lorebook, Preset, AssetFile)
Lorebooks = Annotated[list[str] | None, Option("--lorebook", help="A lorebook. May be repeated.")]
Presets = Annotated[
    list[str] | None,
    Option("--preset", help="A preset's file or name; else roleplay. Repeat it to lay one over another."),
]
UserName = Annotated[str | None, Option("--user", help="The user's name.")]
State = Annotated[Path | None, Option("--state", help="The initial state, as JSON or YAML.")]
Embedder = Annotated[
    str, Option("--embedder", metavar="NAME|auto|none", help="A model for recall by meaning.")
]
Force = Annotated[bool, Option("--force", help="Replace files that exist.")]
LlmUrl = Annotated[str | None, Option(help="An endpoint for triage and summaries, ending in /v1.")]
LlmModel = Annotated[str | None, Option(help="The model to ask there.")]
LlmKeyEnv = Annotated[str | None, Option(help="The environment variable that holds its key.")]
LlmTimeout = Annotated[float, Option(help="Seconds for each try.")]
LlmMaxTokens = Annotated[int, Option(min=1, help="The cap on its reply, reasoning included.")]
Reasoning = Annotated[
    Literal["open"] | None, Option(help="open: the model's replies begin inside their reasoning.")
]
ScriptImports = Annotated[
    list[str] | None,
    Option("--script-import", metavar="URL=FILE", help="The file for a URL that a card's script imports."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def llm_named(
    url: str | None, model: str | None, key_env: str | None, timeout: float, max_tokens: int
) -> LLM | None:
    if url and model:
        return LLM(url, model, key_env=key_env, timeout=timeout, max_tokens=max_tokens)
    if url or model or key_env:
        raise UsageError("a language model needs both --llm-url and --llm-model")
    return None


def imports_named(pairs: list[str] | None) -> dict[str, str]:
    if not all("=" in pair for pair in pairs or ()):
        raise UsageError("--script-import: give URL=FILE")
    return {url: file for url, _, file in (pair.rpartition("=") for pair in pairs or ())}


def model_named(embedder: str) -> str | None:
    return None if embedder.lower() == "none" else embedder


def open_existing(store: str) -> Runtime:
    # What was meant for PostgreSQL may hold a password, and the library refuses it without quoting it.
    is_file = not re.search(
        r"://|^\s*postgres(ql)?(\+\w+)?:|(^|[\s;])(ssl)?password\s*=", store, re.IGNORECASE
    )
    if is_file and not Path(store).expanduser().exists():
        raise NotFoundError(f"{store}: no such store")
    return open_runtime(store, embedder=None)


def with_warnings(source: object, asset: _Read) -> _Read:
    warnings: Sequence[str] = asset.warnings
    if isinstance(asset, Card) and warnings:
        with open_runtime(embedder=None) as runtime:
            warnings = card_warnings(asset, scripts=runtime.runs_scripts)
    for warning in warnings:
        _log.warning("%s: %s", source, warning)
    return asset


def preset_named(names: list[str] | None) -> Preset:
    names = names or [DEFAULT_PRESET]
    return with_warnings(", ".join(names), load_preset(names))


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(escape(title), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def print_json(value: Any) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2, default=str)
    print(CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text))
