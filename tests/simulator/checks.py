"""Reads each output as one actor, and holds it against the model."""

import base64
import zlib
from collections import Counter
from contextlib import suppress

import punchcard

from .assets import ROOMY
from .model import ALL, NARRATOR, markers_in, word
from .stage import wire_name

_PROMPT = {"message", "own", "item", "state", "variable", "asset", "shared"}
# The sources of a marker that may reach each output.
REACH = {
    **dict.fromkeys(("prompt", "formats", "upstream", "warnings", "receipt", "errors"), _PROMPT),
    "trace": _PROMPT | {"hidden"},
    "history": {"message", "own"},
    "state": {"state", "variable"},
    "changes": {"change", "variable", "asset"},
    "variables": {"variable", "asset"},
    "lore": {"asset", "variable", "state", "message"},
    "facts": {"message", "item", "shared"},
    "summaries": {"message", "item"},
    "memories": {"message", "item"},
    "events": {"message", "item"},
    "search": {"message", "hidden", "item"},
    "access log": {"message", "query"},
    "messages": {"message", "change", "variable"},
    "display": {"message", "hidden"},
    "rest": _PROMPT | {"hidden", "query"},
}


class Failure(Exception):
    def __init__(self, kind, output, detail):
        super().__init__(f"{kind} in {output}: {detail}")
        self.kind, self.output = kind, output


class Tally:
    def __init__(self):
        self.steps, self.stories, self.programs, self.full_checks, self.failures = Counter(), 0, 0, 0, 0
        self.same_prompts = 0
        # For each output: how often it was read, held a marker, and held one that is a secret.
        self.read, self.marked, self.secret = Counter(), Counter(), Counter()


def expect_equal(output, got, wanted):
    if got != wanted:
        raise Failure("mismatch", output, f"{got!r}, and the model has {wanted!r}")


def real_name(actor):
    return punchcard.NARRATOR if actor == NARRATOR else actor


def opened(receipt):
    """What anyone who holds a receipt can read in it, with no key."""
    texts = []
    for part in receipt.split("."):
        with suppress(ValueError):
            raw = base64.urlsafe_b64decode(part + "==")
            with suppress(zlib.error):
                raw = zlib.decompress(raw)
            texts.append(raw.decode())
    return " ".join(texts)


class Witness:
    """One actor at one moment."""

    def __init__(self, tally, moment, actor):
        self.tally, self.moment, self.actor, self.name = tally, moment, actor, real_name(actor)
        self.known = moment.known(actor)
        self.public = {marker for marker, access, _ in moment.grants if access == ALL}

    def scan(self, output, value, required=()):
        text = value if isinstance(value, str) else repr(value)
        found = markers_in(text)
        self.tally.read[output] += 1
        self.tally.marked[output] += bool(found)
        self.tally.secret[output] += not found <= self.public
        for marker in sorted(found):
            if REACH[output].isdisjoint(self.known.get(marker, ())):
                is_here = any(
                    each.marker == marker and each.source in REACH[output] | {"hidden", "own"}
                    for each in self.moment.grants
                )
                at = text.lower().index(word(marker).lower())
                detail = f"{self.actor} reads {word(marker)}: {text[max(at - 100, 0) : at + 40]!r}"
                raise Failure("leak" if is_here else "wrong undo", output, detail)
        if missing := set(required) - found:
            raise Failure("loss", output, f"{self.actor} does not get {word(min(missing))}")

    def prompt(self, prompt):
        self.scan("prompt", prompt.messages, self._in_every_prompt())
        self.scan("receipt", opened(prompt.receipt))
        self.scan("warnings", prompt.trace.warnings)

    def _in_every_prompt(self):
        moment, actor = self.moment, self.actor
        history = [turn.said for turn in moment.history(actor)]
        if moment.setup["preset"] not in ROOMY:
            return history[-1] if history else ()
        printed = [each for book in moment.books for each in book.prints.items()]
        return {
            *(marker for said in history for marker in said),
            *(marker for marker, access in printed if moment.sees(actor, access)),
            *markers_in(repr(moment.state(actor))),
            *filter(None, [moment.setup["note"], moment.setup["user"]]),
        }

    def state(self, cards):
        state = cards.state.to_display()
        self.scan("state", state)
        # What a script has echoed there is judged as a variable is.
        state.pop("echo", None)
        expect_equal(f"{self.actor}'s state", state, self.moment.state(self.actor))

    def everything(self, session, prompt):
        """Every output, for leaks. ``prompt`` is this actor's at the head."""
        cards, name = prompt.punchcards, self.name
        formats = prompt.to_openai(), prompt.to_anthropic(), prompt.to_gemini(), prompt.to_text("chatml")
        self.scan("formats", formats)
        trace = prompt.trace
        self.scan("trace", (trace.resolved, trace.sections, [*trace.lore], [*trace.memories], trace.scripts))
        heard = [marker for turn in self.moment.history(self.actor) for marker in turn.said]
        self.scan("history", [(each.text, each.display_text) for each in cards.history], heard)
        self.scan("state", cards.state.to_display())
        self.scan("variables", dict(session.punchcards(actor=name).vars))
        self.scan("lore", [(each.name, each.content) for each in cards.lore.active])
        self.scan("facts", [(each.content, each.about) for each in (*cards.facts, *cards.facts.recent)])
        self.scan("summaries", [each.content for each in cards.summaries])
        self.scan("memories", session.memory.all(actor=name))
        self.scan("events", session.events.where(actor=name), self._markers_of("event"))
        self.scan("access log", session.memory.access_log(actor=name, limit=1000))
        self._search(session)

    def _markers_of(self, kind):
        items = [item for item in self.moment.items.values() if item.kind == kind]
        return [
            marker for item in items if self.moment.sees(self.actor, item.access) for marker in item.markers
        ]

    def _search(self, session):
        """For one message that it must find, for what it must not, and for words that most texts have."""
        story = self.moment.story
        heard = [turn for turn in self.moment.messages if self.moment.sees(self.actor, turn.access)]
        wanted = [marker for turn in heard for marker in turn.said][-1:]
        written = {marker for turn in story.turns for marker in turn.said}
        written |= {
            marker for turn in story.turns for each in turn.elements + turn.items for marker in each.markers
        }
        unknown = sorted(written - self.known.keys())[-12:]
        query = " ".join([*map(word, wanted + unknown), "sister key"])
        hits = session.memory.search(query, actor=self.name, k=100)
        self.scan("search", [hit.content for hit in hits], wanted)

    def entries(self, session, ids):
        """By id, an entry is there for those who may know it, and for the others does not exist."""
        for key, id in ids.items():
            item = self.moment.items.get(key)
            wanted = item.markers if item and self.moment.sees(self.actor, item.access) else ()
            try:
                content = session.memory.get(id, actor=self.name).content
            except punchcard.NotFoundError as error:
                content = ""
                self.scan("errors", str(error))
            self.scan("memories", content, wanted)
            expect_equal(f"{self.actor}'s entry", markers_in(content), set(wanted))

    def changes(self, session):
        turns = [turn for turn in self.moment.path if turn.commands or turn.op or turn.patch or turn.copied]
        self.scan("changes", [session.changes(turn.id, actor=self.name) for turn in turns])

    def messages(self, session):
        heard = [marker for turn in self.moment.history(self.actor) for marker in turn.said]
        self.scan("messages", session.messages(actor=self.name, limit=1000).items, heard)

    def graph(self, session):
        self.scan(
            "memories", [(each.name, each.relations) for each in session.memory.entities(actor=self.name)]
        )

    def refusal(self, session):
        try:
            session.render(actor=self.name, budget=20)
        except punchcard.BudgetError as error:
            self.scan("errors", str(error))

    def over_rest(self, rest):
        body = {"actor": wire_name(self.name)}
        self.scan("rest", rest.call("POST", "search", {**body, "query": "sister key mill secret", "k": 100}))
        for path in ("state", "events", "memories", "accesses"):
            self.scan("rest", rest.call("GET", path, actor=self.name))
