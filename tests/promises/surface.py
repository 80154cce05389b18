"""Everything that a user's program or template may rely on, one line each."""

import dataclasses
import inspect

import typer.main
from pydantic import BaseModel

import punchcard
from punchcard.cli.app import app
from punchcard.lore import LoreDecision
from punchcard.memory import Events, Memories
from punchcard.prompt.memory_view import MemoryDecision
from punchcard.prompt.trace import Section, Trace
from punchcard.sandbox import Exposed
from punchcard.sandbox.environment import environment_for
from punchcard.sandbox.functions import FUNCTIONS
from punchcard.sandbox.parts import HISTORY_KEYWORDS, MESSAGE_KEYWORDS
from punchcard.server import create_app
from punchcard.state import Change, Rejection

# Not exported, but handed out by what is.
RETURNED = [Change, Events, LoreDecision, Memories, MemoryDecision, Rejection, Section, Trace]
# The package's own, though they lie on public classes. No page of the docs names them.
INTERNAL = {"absorb", "check", "count", "missing_extra", "model_config", "note", "source_file", "source_line"}
MADE_BY_USERS = ["Access", "LLM", "Limits", "Relation"]


def surface():
    with punchcard.open(embedder=None) as runtime:
        return sorted(
            {*python(), *templates(runtime), *commands(typer.main.get_command(app)), *routes(runtime)}
        )


def signature(function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return str(bare).replace(repr(punchcard.Limits()), "Limits()")


def python():
    for name in punchcard.__all__:
        value = getattr(punchcard, name)
        is_called = inspect.isfunction(value) or name in MADE_BY_USERS
        yield f"python {name}{signature(value) if is_called else ''}"
        if inspect.isclass(value):
            yield from members(value)
    for kind in RETURNED:
        yield from members(kind)


def members(kind):
    fields = [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    fields += kind.model_fields if issubclass(kind, BaseModel) else []
    for name in {*fields, *vars(kind)} - INTERNAL:
        if not name.startswith("_"):
            value = vars(kind).get(name)
            yield f"python {kind.__name__}.{name}{signature(value) if inspect.isfunction(value) else ''}"


def descendants(kind):
    return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]


def templates(runtime):
    names, environment = dir(runtime.create_session({"name": "A"}).punchcards()), environment_for("preset")
    yield from (f"template {name}" for name in (*names, *FUNCTIONS))
    yield from (f"template | {name}" for name in environment.filters)
    yield from (f"template is {name}" for name in environment.tests)
    yield from (f"template message {name}=" for name in MESSAGE_KEYWORDS)
    yield from (f"template history {name}=" for name in HISTORY_KEYWORDS)
    for kind in descendants(Exposed):
        if kind.__module__.startswith(("punchcard.prompt", "punchcard.lore")):
            yield from (f"template {kind.__name__}.{name}" for name in kind.template_names)
    for preset in ("roleplay", "rpg", "classic"):
        yield from (f"preset {preset} options.{name}" for name in punchcard.load_preset(preset).options)
    for section in ("lore", "memory"):
        settings = getattr(punchcard.load_preset("roleplay"), section)
        yield from (f"preset {section}.{name}" for name in type(settings).model_fields)


def commands(command, path="command punchcard"):
    yield path
    for parameter in command.params:
        yield from (f"{path} {flag if flag[0] == '-' else flag.upper()}" for flag in parameter.opts)
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{path} {name}")


def routes(runtime):
    schema = create_app(runtime).openapi()
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield route
            parameters = [each for each in operation.get("parameters", ()) if each["in"] != "path"]
            yield from (f"{route} {each['in']} {each['name']}" for each in parameters)
    for name, model in schema["components"]["schemas"].items():
        yield from (f"route body {name}.{field}" for field in model.get("properties", ()))
