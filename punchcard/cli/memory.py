"""``punchcard memory`` and ``punchcard mcp``."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

from .. import Entity
from ..errors import NotFoundError, UsageError
from ..limits import DEFAULT_LIMITS
from .options import (
    AsJson,
    LlmKeyEnv,
    LlmMaxTokens,
    LlmModel,
    LlmTimeout,
    LlmUrl,
    llm_named,
    model_named,
    print_json,
)

if TYPE_CHECKING:
    from .. import Workspace, WorkspaceNote

Folder = Annotated[
    Path | None,
    Option("--workspace", envvar="PUNCHCARD_WORKSPACE", metavar="DIR", help="Holds MEMORY.md and memory/."),
]
EmbedderOption = Annotated[
    str | None,
    Option("--embedder", metavar="NAME|none", help="A model for search by meaning; else the default one."),
]

memory = Typer(no_args_is_help=True)


@memory.callback()
def _options(context: Context, workspace: Folder = None, embedder: EmbedderOption = None) -> None:
    """Keep an agent's long-term memory in a folder of Markdown files."""
    context.obj = (workspace, embedder)


@memory.command()
def add(
    context: Context,
    text: Annotated[str, Argument(help="What to remember; - reads standard input.")],
    type: Annotated[str | None, Option("--type", help="fact, belief, event or summary; else fact.")] = None,
    tag: Annotated[list[str] | None, Option(help="May be repeated.")] = None,
    entity: Annotated[list[str] | None, Option(help="A name that it is about. May be repeated.")] = None,
    importance: Annotated[float | None, Option(help="From 0 to 1; else 0.5.")] = None,
    confidence: Annotated[float | None, Option(help="From 0 to 1; else 1.")] = None,
    decay_rate: Annotated[float | None, Option(help="The confidence kept each day; else 0.95.")] = None,
    expires: Annotated[str | None, Option(help="A date or time, such as 2031-05-17.")] = None,
    embedder: EmbedderOption = None,
    as_json: AsJson = False,
) -> None:
    """Write a note in today's file."""
    place = _open(context, embedder).add(
        _standard_input() if text == "-" else text,
        type=type,
        tags=tag,
        entities=entity,
        importance=importance,
        confidence=confidence,
        decay_rate=decay_rate,
        expires_at=expires,
    )
    _show(as_json, place, f"wrote {place['path']}:{place['startLine']}")


@memory.command()
def search(
    context: Context,
    query: str,
    max_results: Annotated[int | None, Option(min=1, help="Else 6.")] = None,
    min_score: Annotated[float | None, Option(help="From 0 to 1; else 0.35.")] = None,
    embedder: EmbedderOption = None,
    as_json: AsJson = False,
) -> None:
    """Find notes, best first, and log the access."""
    found = _open(context, embedder).search(query, max_results, min_score)
    lines = (
        f"{each['score']:.2f}  {each['path']}:{each['startLine']}  {_one_line(each['snippet'])}"
        for each in found["results"]
    )
    _show(as_json, found, "\n".join(lines) or "Nothing found.")


@memory.command()
def show(
    context: Context,
    what: Annotated[str | None, Argument(metavar="[FILE|ID]", help="Else every note in force.")] = None,
    start: Annotated[int | None, Option("--from", min=1, help="The file's first line to print.")] = None,
    lines: Annotated[int | None, Option(min=1, help="How many of its lines.")] = None,
    tag: Annotated[str | None, Option(help="Only the notes with this tag.")] = None,
    everything: Annotated[bool, Option("--all", help="Also those no longer in force.")] = False,
    embedder: EmbedderOption = None,
    as_json: AsJson = False,
) -> None:
    """List the notes, or print one note or one file."""
    workspace = _open(context, embedder)
    if what is None:
        entries = [each for each in workspace.entries() if everything or each.status == "current"]
        entries = [
            each for each in entries if tag is None or tag.casefold() in map(str.casefold, each.memory.tags)
        ]
        notes = {"notes": [each.to_json() for each in entries]}
        _show(as_json, notes, "\n".join(map(_entry_line, entries)) or "No notes.")
    elif what.startswith("memory-"):
        entry = next((each.to_json() for each in workspace.entries() if each.memory.id == what), None)
        if entry is None:
            raise NotFoundError(f"there is no note with the id {what!r:.80}")
        fields = (f"{name}: {_one_line(value)}" for name, value in entry.items() if value not in (None, ()))
        _show(as_json, entry, "\n".join(fields))
    else:
        excerpt = workspace.read(what, start, lines, must_exist=True)
        _show(as_json, excerpt, excerpt["text"].removesuffix("\n"))


@memory.command()
def consolidate(
    context: Context,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_key_env: LlmKeyEnv = None,
    llm_timeout: LlmTimeout = 60,
    llm_max_tokens: LlmMaxTokens = 8192,
    embedder: EmbedderOption = None,
    as_json: AsJson = False,
) -> None:
    """Merge, check, decay and rank the notes, and list the best in MEMORY.md."""
    llm = llm_named(llm_url, llm_model, llm_key_env, llm_timeout, llm_max_tokens)
    report = _open(context, embedder).consolidate(llm)
    _show(as_json, report.to_json(), f"{report}\nMEMORY.md is up to date.")


@memory.command()
def graph(
    context: Context,
    name: Annotated[str | None, Argument(help="An entity or one of its aliases; else all.")] = None,
    hops: Annotated[int, Option(min=1, help="How far from it to look for notes.")] = 2,
    embedder: EmbedderOption = None,
    as_json: AsJson = False,
) -> None:
    """Print the entities and their relations, or one entity with the notes around it."""
    workspace = _open(context, embedder)
    if as_json:
        print_json(workspace.graph(name, hops))
    elif name is None:
        lines = (line for each in workspace.entities() for line in _entity_lines(each, incoming=False))
        print("\n".join(lines) or "No entities.")
    else:
        entity, entries = workspace.around(name, hops)
        print(*_entity_lines(entity, incoming=True), *map(_entry_line, entries), sep="\n")


def mcp(context: Context, workspace: Folder = None, embedder: EmbedderOption = None) -> None:
    """Serve a Markdown workspace to an agent, over standard input and output."""
    if find_spec("mcp") is None:
        raise UsageError.missing_extra("mcp", "The MCP server")
    from ..workspace.tools import build_server

    context.obj = (workspace, None)
    served = _open(context, embedder)
    served.create()
    build_server(served).run()


def _open(context: Context, embedder: str | None) -> "Workspace":
    from .. import Workspace

    folder, for_all = context.obj
    if folder is None:
        raise UsageError(
            f"give the folder: punchcard {context.find_root().invoked_subcommand} --workspace DIR"
        )
    return Workspace(folder, embedder=model_named(embedder or for_all or "auto"))


def _standard_input() -> str:
    from .. import AssetFile

    raw = sys.stdin.buffer.read(DEFAULT_LIMITS.message_bytes + 1)
    DEFAULT_LIMITS.check("message_bytes", len(raw), "the note's size in bytes")
    return AssetFile(raw, name="standard input").text()


def _entry_line(entry: "WorkspaceNote") -> str:
    status = "" if entry.status == "current" else f"({entry.status}) "
    memory, note = entry.memory, entry.note
    return (
        f"{memory.id}  {memory.type:7} {memory.confidence:.2f}  {note.place}  {status}{_one_line(note.text)}"
    )


def _entity_lines(entity: Entity, *, incoming: bool) -> list[str]:
    aliases = f", also {', '.join(entity.aliases)}" if entity.aliases else ""
    relations = (each for each in entity.relations if incoming or each.source == entity.name)
    return [
        f"{entity.name} ({entity.type}){aliases}",
        *(f"  {name}: {value}" for name, value in entity.attributes.items()),
        *(f"  {each.source} {each.type} {each.target} ({each.strength:.2f})" for each in relations),
    ]


def _one_line(value: object) -> str:
    """A note is anyone's text, and must not be able to send the terminal commands."""
    text = ", ".join(value) if isinstance(value, tuple) else str(value)
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "\ufffd", " ".join(text.split()))


def _show(as_json: bool, value: object, text: str) -> None:
    return print_json(value) if as_json else print(text)
