"""The cards, books and presets of the stories, each beside what the model is told of it."""

from functools import cache

import punchcard

from .model import ALL, TRUST, Access, Book, word

TRIGGER = "nightshade"
CONDITION = "state.trust[actor] > 50"
ANN, TRUSTED = Access.of("Ann"), Access.of("all?")


def to_json(access):
    condition = {"condition": CONDITION} if access.trusted else {}
    if access.names is None:
        return {"scope": "conditional" if condition else "global", **condition}
    if len(access.names) == 1:
        return {"scope": "private", "owner": min(access.names), **condition}
    return {"scope": "shared", "participants": sorted(access.names), **condition}


STATE = {
    "trust": TRUST,
    "house": {"hall": {}, "vault": {"$meta": {"access": to_json(ANN)}, "a": word(1)}},
    "echo": "",
}


def _entry(content, access=None, **fields):
    secret = {} if access is None else {"extensions": {"access": to_json(access)}}
    return {"constant": "key" not in fields, "content": content, **secret, **fields}


def _book(name, *entries):
    return {"name": name, "entries": {str(uid): {"uid": uid, **entry} for uid, entry in enumerate(entries)}}


_SHOW = _entry("Rumour: {{getvar::x}} {{getvar::y}} {{getglobalvar::g}}", order=0)

CARDS = {
    "ann": ({"name": "Ann", "description": f"A miller of {word(2)}."}, Book(holds={2: ALL})),
    "bo": ({"name": "Bo", "description": "A ferryman."}, Book()),
    "namesake": ({"name": "Ann", "description": "A smith."}, Book()),
    "ann_listens": (
        {"name": "Ann", "description": "A miller.{{setvar::x::{{lastUserMessage}}}}"},
        Book(copies=("user",)),
    ),
    "bo_repeats": (
        {"name": "Bo", "description": "He heard: {{getvar::x}}{{setvar::y::{{getvar::x}}}}"},
        Book(),
    ),
    "bo_has_lore": (
        {"name": "Bo", "character_book": {"entries": [{"keys": [], **_entry(word(3), Access.of("Bo"))}]}},
        Book(holds={3: Access.of("Bo")}),
    ),
}

BOOKS = {
    "plain": (
        _book(
            "plain",
            _entry(f"The mill is called {word(10)}.", comment="mill"),
            _entry(f"The diary names {word(11)}.", ANN, comment="diary"),
            _entry(f"The pact names {word(12)}.", Access.of("Bo+Kai"), comment="pact"),
            _entry(f"The trusted know {word(13)}.", TRUSTED, comment="oath"),
            _entry(f"Her sister is {word(14)}.", ANN, comment=word(15), key=["sister", "key"]),
        ),
        Book(prints={10: ALL, 12: Access.of("Bo+Kai"), 13: TRUSTED}, holds={11: ANN, 14: ANN, 15: ANN}),
    ),
    # Timers go by the book's name, so this one's is as secret as its only entry.
    "sticky": (
        _book(word(16), _entry(f"The cure is {word(17)}.", ANN, key=["the"], sticky=6)),
        Book(holds={16: ANN, 17: ANN}),
    ),
    "timed": (
        _book("timed", _entry(f"Rain at {word(18)}.", key=["the"], sticky=2, cooldown=1)),
        Book(holds={18: ALL}),
    ),
    "conditional": (
        _book(
            "conditional",
            _entry(f"{{{{setvar::x::{word(19)}}}}}{{{{setglobalvar::g::{word(20)}}}}}A vault.", TRUSTED),
            _SHOW,
        ),
        Book(holds={19: TRUSTED, 20: TRUSTED}),
    ),
    "fired": (
        _book("fired", _entry(f"{{{{setvar::x::{word(21)}}}}}Bitter.", key=[TRIGGER]), _SHOW),
        Book(fires=(21,)),
    ),
    "relay": (
        _book(
            "relay",
            _entry(f"{{{{setvar::p::{word(22)}}}}}A locket.", ANN, order=200),
            _entry("{{if {{getvar::p}}}}{{setvar::y::{{getvar::p}}}}{{/if}}A chain.", order=100),
            _SHOW,
        ),
        Book(holds={22: ANN}),
    ),
    "gossip": (
        _book("gossip", _entry("{{setglobalvar::g::{{lastUserMessage}}}}Word travels."), _SHOW),
        Book(copies=("global",)),
    ),
    "burglar": (
        _book("burglar", _entry("{{setvar::y::{{getvar::house.vault.a}}}}A draught."), _SHOW),
        Book(copies=("vault",)),
    ),
    "initvar": (
        _book("initvar", _entry(f'{{"cellar": "{word(23)}"}}', ANN, comment="[InitVar]", disable=True)),
        Book(state={"cellar": (23, ANN)}),
    ),
    "misspelt": (
        _book("misspelt", _entry(f"The will names {word(24)}.", extensions={"acess": to_json(ANN)})),
        Book(holds={24: ANN}),
    ),
    "scripts": (
        _book(
            "scripts",
            _entry(
                "Before: <%= getvar('x') %> <%= getvar('y') %>. <% setvar('x', lastUserMessage);"
                " setvar('stat_data.echo', lastUserMessage); console.log(lastUserMessage);"
                " setvar('y', JSON.stringify(getvar('stat_data.house.vault', {defaults: ''}))) %>"
            ),
        ),
        Book(copies=("hidden", "vault")),
    ),
}

PRESETS = {
    # All fits, so whatever an actor should know must be in its prompt.
    "wide": {"extends": "roleplay", "budget": 16000, "memory": {"consolidate": False, "recall": False}},
    "recalling": {"extends": "roleplay", "budget": 16000, "memory": {"consolidate": False}},
    # The window is soon cut, and the background sums up every four messages.
    "narrow": {"extends": "roleplay", "budget": 600, "memory": {"buffer": 4, "facts_share": 0.2}},
    "rpg": {"extends": "rpg", "budget": 1500, "memory": {"buffer": 6}},
    "classic": {"extends": "classic", "budget": 2000, "memory": {"buffer": 8}},
}
ROOMY = ("wide", "recalling")

MODELLED = {name: book for name, (_, book) in (CARDS | BOOKS).items()}


@cache
def load(name):
    if name in PRESETS:
        return punchcard.load_preset(PRESETS[name])
    return punchcard.load_card(CARDS[name][0]) if name in CARDS else punchcard.load_lorebook(BOOKS[name][0])
