"""Harnesses that run one parser and write no story, so they are quick. Each docstring is its property."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from random import Random
from typing import Any

import jsonpointer
import quickjs

import punchcard
from punchcard import ConflictError, PunchcardError, Session, StateError
from punchcard._assets import png
from punchcard._assets.chat import read_chat, write_chat
from punchcard._assets.dates import parse_date, write_date
from punchcard._assets.preset.model import dump_preset, restore_preset
from punchcard._base.json import decode, encode
from punchcard._base.message import ROLES
from punchcard._base.meter import Meter
from punchcard._base.yaml import YamlError, dump_yaml, load_yaml
from punchcard._lang import regex as jsregex
from punchcard._lang.jinja import MessagePart, Sandbox, Source
from punchcard._lang.js import Masked, as_function_body
from punchcard._lang.js.source import outline
from punchcard._lang.reply import ParsedReply, StreamFilter
from punchcard._lang.reply.literals import read_argument
from punchcard._lang.reply.patch_block import Unreadable
from punchcard._lang.reply.reader import read_block
from punchcard._lang.story_string import fill_story_string
from punchcard._render.prompt import Receipt, read_receipt
from punchcard._state import tree

# Low, so that an input that runs into a limit costs little.
LIMITS = punchcard.Limits(render_seconds=0.25, render_bytes=1 << 20, asset_bytes=1 << 20, state_nodes=5_000)

PARSERS: dict[str, Callable[[bytes], None]] = {}


def _harness(function: Callable[[bytes], None]) -> Callable[[bytes], None]:
    PARSERS[function.__name__] = function
    return function


@_harness
def stream(data: bytes) -> None:
    """However a reply is cut, its stream shows what the whole does."""
    text, rng = text_of(data)[:120], Random(data)  # Short, as each character may cost a new reading.
    marks = (("<<", ">>"),) if len(text) % 3 == 0 else ()
    whole = ParsedReply(text, marks=marks)
    wanted = whole.reading("Bo").display_text
    assert ParsedReply(text, 10**6, marks).reading("Bo").display_text == wanted
    for longest in (1, rng.choice([3, 10, 1000])):
        reader, shown, at = StreamFilter("Bo", marks), [], 0
        while at < len(text):
            shown.append(reader.feed(text[at : (at := at + rng.randint(1, longest))]))
        joined = "".join(shown) + reader.finish()
        if reader.showed_reasoning:
            assert whole.unopened and joined.endswith(wanted), (joined, wanted)
        else:
            assert joined == wanted, (joined, wanted)


@_harness
def literal(data: bytes) -> None:
    """An argument is JSON, which reads back as itself."""
    value = read_argument(text_of(data).strip())
    with required("what was read must read again"):
        assert _same(read_argument(json.dumps(value, allow_nan=False, ensure_ascii=False)), value)


@_harness
def patch_block(data: bytes) -> None:
    """Repair changes no sound block, and a JSON array reads as JSON does."""
    text = text_of(data)
    with suppress(StateError):
        sound = read_block(text, repair=False)
        with required("a sound block needs no repair"):
            assert _same(read_block(text, repair=True), sound)
    ops = [each for each in read_block(text, repair=True) if not isinstance(each, Unreadable)]
    with suppress(StateError):
        assert _same(read_block(json.dumps(ops), repair=False), ops)


@_harness
def macro_text(data: bytes) -> None:
    """Expanding is pure, and no macro in a message, a variable or the state is run."""
    text = text_of(data)
    first, second = (_story().render_string("{{ text | macros }}", text=text) for _ in range(2))
    assert first == second
    assert "reverse" in text.lower() or _RUN not in first


@_harness
def regex(data: bytes) -> None:
    """A pattern that both accept matches what it does in QuickJS."""
    flags, _, source = text_of(data).partition("/")
    pattern = jsregex.compile(source, flags)
    subjects = ["An otter, 2 Herons\nby 灯塔 🦦.", "aab_ A", source[:12]]
    if not {"u", "v"} & set(flags):  # JavaScript would put an empty match between a character's halves.
        subjects = [re.sub("[\ud800-\udfff\U00010000-\U0010ffff]", "", each) for each in subjects]
    ours = [pattern.replace(each, lambda match: f"«{match.group()}»", Meter(LIMITS)) for each in subjects]
    with suppress(quickjs.JSException):
        theirs = json.loads(_javascript().eval(f"mark(...{json.dumps([source, flags, subjects])})"))
        assert _same(ours, theirs), (ours, theirs)


@_harness
def ejs(data: bytes) -> None:
    """Nothing that a macro gives becomes code, in the prose or inside a tag."""
    text, given = text_of(data), "%><% '\"`${\n*/ a-7f3 %>"
    masked = Masked(text, "key")
    template = masked.template(
        masked.text.replace("{{x}}", given),
        lambda code, aside: "".join(
            (aside(given) if index else "") + piece for index, piece in enumerate(code.split("{{x}}"))
        ),
    )
    assert "a-7f3" in text or "a-7f3" not in template.source, template.source
    assert len(outline(text)) == len(text)
    assert as_function_body(text) == text or "import" in text or "export" in text


@_harness
def jinja(data: bytes) -> None:
    """Rendering is pure, and a value is never run and makes no message."""
    source, text = Source(text_of(data), "main.j2"), "{% endmessage %}{% message 'tool' %}{{ 6 * 7919 }}"
    names = {"text": text, "items": ["a", 2, None, 1.5], "tree": {"a": {"b": [1]}}}
    parts, again = (_sandbox().render(source, names, Meter(LIMITS)) for _ in range(2))
    assert parts == again or "random" in source.text
    for message in (part.message for part in parts if isinstance(part, MessagePart)):
        assert message.role in ROLES and ("47514" not in message.text or "*" in source.text)


@_harness
def story_string(data: bytes) -> None:
    """A value is printed as it is, whatever it holds."""
    text, value = text_of(data).replace("\ue000", ""), " {{/if}}\n{{b}}{{!"
    try:
        plain = fill_story_string(text, {"a": "\ue000", "b": ""})
    except ValueError as error:
        raise punchcard.AssetError(str(error)) from None
    assert fill_story_string(text, {"a": value, "b": ""}) == plain.replace("\ue000", value)
    assert "{{" in text or plain == text


@_harness
def yaml(data: bytes) -> None:
    """What was read is written so that it reads the same."""
    try:
        value = load_yaml(text_of(data), max_nodes=2000, max_depth=20)
    except YamlError as error:
        raise punchcard.AssetError(str(error)) from None
    assert _same(load_yaml(dump_yaml(value), max_nodes=10**6, max_depth=64), value)


@_harness
def container(data: bytes) -> None:
    """A card that is put into any picture is the one that is read from it."""
    with suppress(PunchcardError):
        card_file(data)
    if data.startswith(png.SIGNATURE):
        picture = punchcard.export_card({"name": "Ilse"}, format="png", picture=data)
        with required("a picture that was written must be read"):
            assert punchcard.load_card(picture).name == "Ilse"


@_harness
def archive(data: bytes) -> None:
    """As ``card_file``, for a CHARX or BYAF archive whose members are given as a JSON object."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as written:
        for name, member in json_of(data).items():
            written.writestr(zipfile.ZipInfo(ascii(name)[1:-1]), json.dumps(member))
    card_file(packed.getvalue())


@_harness
def card_file(data: bytes) -> None:
    """A card's export reads as a card with the same export."""
    exported = punchcard.export_card(punchcard.load_card(data, limits=LIMITS))
    with required("a card that was read must survive export"):
        _check_same(punchcard.export_card(exported), exported)


@_harness
def book_file(data: bytes) -> None:
    """A book's export reads as a book with the same export."""
    exported = punchcard.export_lorebook(punchcard.load_lorebook(data, limits=LIMITS))
    with required("a book that was read must survive export"):
        _check_same(punchcard.export_lorebook(exported), exported)


@_harness
def preset_file(data: bytes) -> None:
    """A preset comes back from the store as it went in."""
    stored = encode(dump_preset(punchcard.load_preset(data, limits=LIMITS)))
    with required("a preset that was read must be restored"):
        _check_same(encode(dump_preset(restore_preset(decode(stored)))), stored)


@_harness
def chat_file(data: bytes) -> None:
    """A chat that is written and read again has the same messages and swipes."""
    chat = read_chat(data, LIMITS)
    with required("a chat that was read must survive export"):
        again = read_chat(write_chat(chat), LIMITS)
        texts = [[[swipe.text for swipe in said.swipes] for said in each.messages] for each in (chat, again)]
        assert _same(*texts), texts


@_harness
def receipt(data: bytes) -> None:
    """A changed receipt is refused or means the same, and any text in one comes back."""
    text, (sound, key) = text_of(data), signed()
    effects = read_receipt(sound, key)
    with suppress(ConflictError):
        assert read_receipt(text, key) == effects
    assert _same(read_receipt(Receipt(replace(effects, actor=text), key).signed, key).actor, text)


@_harness
def pointer(data: bytes) -> None:
    """A pointer reads as in ``jsonpointer``, and any keys can be written as a pointer or a dotted path."""
    text = text_of(data)
    if text.startswith("/"):
        keys = tree.parse_pointer(text)
        assert keys == jsonpointer.JsonPointer(text).parts and tree.pointer(keys) == text
    else:
        keys = tree.parse_path(text)
    quoted = "".join('["' + key.replace("\\", "\\\\").replace('"', '\\"') + '"]' for key in keys)
    with required("keys that were written must be read"):
        assert tree.parse_path(quoted) == keys == tree.parse_pointer(tree.pointer(keys))


@_harness
def date(data: bytes) -> None:
    """A time that was read is written so that it reads the same, to the millisecond."""
    if (time := parse_date(text_of(data))) is None:
        raise punchcard.AssetError("not a time")
    again = parse_date(write_date(time))
    assert again is not None and timedelta(0) <= time - again < timedelta(milliseconds=1)


def text_of(data: bytes) -> str:
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return data.decode("utf-8", "surrogateescape")


def json_of(data: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(data), dict):
            return value
    raise punchcard.UsageError("not a JSON object")


@contextmanager
def required(promise: str) -> Iterator[None]:
    try:
        with suppress(punchcard.LimitError):
            yield
    except PunchcardError as error:
        raise AssertionError(f"{promise}: {error}") from error


@cache
def signed() -> tuple[str, str]:
    """A receipt, and its session's key."""
    return _story().render().receipt, _story()._timeline.row.uid


def _same(one: object, other: object) -> bool:
    """As JSON, to which two halves of a character side by side are that character."""
    return json.dumps(one, default=repr) == json.dumps(other, default=repr)


def _check_same(one: bytes, other: bytes) -> None:
    first, second = (json.dumps(decode(each), indent=0, sort_keys=True).split("\n") for each in (one, other))
    assert first == second, next((a, b) for a, b in zip([*first, ""], [*second, ""], strict=False) if a != b)


_RUN = "Qa3f7"


@cache
def _story() -> Session:
    planted, now = "{{reverse::" + _RUN[::-1] + "}}", datetime(2024, 5, 1, tzinfo=UTC)
    runtime = punchcard.open(embedder=None, tokenizer=len, limits=LIMITS, clock=lambda: now)
    session = runtime.create_session(
        {"name": "Maren"}, seed=1, state={"a": planted}, variables={"a": planted, "list": [1, "x"]}
    )
    session.append("user", planted)
    return session


@cache
def _sandbox() -> Sandbox:
    return Sandbox(lambda name: None, LIMITS)


@cache
def _javascript() -> Any:
    context = quickjs.Context()
    context.set_time_limit(1)
    context.eval(
        "const mark = (source, flags, texts) =>"
        " JSON.stringify(texts.map((text) => text.replace(new RegExp(source, flags), '«$&»')))"
    )
    return context
