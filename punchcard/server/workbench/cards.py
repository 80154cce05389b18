"""The Cards panel: what each card uses, and each script of the prompt beside what it printed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ... import HOST, Card, Configuration, Preset, Prompt, ScriptRun, Session, card_features

_TEXTS = (
    "description",
    "personality",
    "scenario",
    "mes_example",
    "system_prompt",
    "post_history_instructions",
)


@dataclass
class CardText:
    """``is_read``: the template read it for this prompt."""

    name: str
    tokens: int
    is_read: bool


@dataclass
class CardUse:
    name: str
    creator: str
    notes: str
    texts: list[CardText]
    greetings: int
    entries: int
    features: list[dict[str, object]]
    repairs: list[str]


@dataclass
class Script:
    code: str
    run: ScriptRun


@dataclass
class CardsPanel:
    cards: list[CardUse]
    scripts: list[Script]


def cards_panel(session: Session, prompt: Prompt, preset: Preset, runs_scripts: bool) -> CardsPanel:
    setup, trace = session.configuration(at=prompt.trace.turn), prompt.trace
    playing = next((card for card in setup.cards if card.name == trace.actor), setup.cards[0])
    sources = dict(reversed(list(_sources(setup, trace.actor, preset)))) if trace.scripts else {}
    return CardsPanel(
        [_use(session, card, trace.resolved, card is playing, runs_scripts) for card in setup.cards],
        [Script(sources.get(run.source, ""), run) for run in trace.scripts],
    )


def _use(session: Session, card: Card, resolved: list[str], is_playing: bool, runs_scripts: bool) -> CardUse:
    root = "character" if is_playing else f"characters.{card.name}"
    return CardUse(
        name=card.name,
        creator=card.creator,
        notes=card.creator_notes,
        texts=[
            CardText(name, session.count_tokens(text), f"{root}.{name}" in resolved)
            for name in _TEXTS
            if (text := getattr(card, name))
        ],
        greetings=bool(card.first_mes) + len(card.alternate_greetings),
        entries=len(card.lorebook.entries) if card.lorebook else 0,
        features=[feature._asdict() for feature in card_features(card, scripts=runs_scripts)],
        repairs=_repairs(card),
    )


def _repairs(card: Card) -> list[str]:
    """Its warnings, without those of what it uses, which are written as if no script ran."""
    features = {feature.text for feature in card_features(card)}
    return [each for each in card.warnings if each not in features]


def _sources(setup: Configuration, actor: str, preset: Preset) -> Iterator[tuple[str, str]]:
    """Each text that may be a script, under the name that a trace gives it. The likeliest come first."""
    for book in (*setup.books(actor).values(), *setup.books(HOST).values()):
        yield from (
            (f"the lore entry {each.title!r}", each.content) for each in book.entries if "<%" in each.content
        )
    for card in sorted(setup.cards, key=lambda card: card.name != actor):
        yield from ((f"{card.name}'s {path}", text) for path, text in _texts(card.fields()))
        yield from _named_scripts(card.extensions)
    yield from ((f"the preset's option {path!r}", text) for path, text in _texts(preset.options))
    yield from _named_scripts(preset.options)


def _children(node: object) -> Iterator[tuple[object, object]]:
    if isinstance(node, Mapping | list):
        yield from node.items() if isinstance(node, Mapping) else enumerate(node)


def _texts(node: object, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, child in _children(node):
        if isinstance(child, str):
            yield f"{prefix}{key}", child
        yield from _texts(child, f"{prefix}{key}.")


def _named_scripts(node: object) -> Iterator[tuple[str, str]]:
    """Tavern Helper nests its scripts in folders, and differently in each release."""
    if isinstance(node, Mapping) and isinstance(node.get("content"), str):
        yield f"the card's script {node.get('name')!r}", node["content"]
    if isinstance(node, Mapping) and isinstance(node.get("replaceString"), str):
        yield f"the regex script {node.get('scriptName')!r}", node["replaceString"]
    for _, child in _children(node):
        yield from _named_scripts(child)
