"""The seeded stories that the benchmarks play.

A turn is: append the user's message, render, append the reply.
"""

import random
from typing import NamedTuple

BUDGET = 8192

_WORDS = str.split(
    "the a and of to in she he you it was had with that at by from into over not but when then said asked "
    "looked walked turned held opened waited smiled whispered door road river tower market lantern sword "
    "letter harbor forest captain stranger innkeeper night morning rain fire stone silver old quiet narrow "
    "cold distant slowly again never almost"
)
_FILLER = str.split(
    "the a of and to in with under over beside old quiet narrow bright cold river road market tower garden "
    "harbor lantern bridge winter morning stone copper traveler keeper village story letter window carries "
    "follows remembers watches builds crosses gathers mends slowly often rarely always north south"
)
_SYLLABLES = str.split("ba ke di fo gu ha je ki lo mu na pe ri so tu va we xi yo zu")


def prose(rng, words, mentions=()):
    chosen = rng.choices(_WORDS, k=words)
    for index, word in enumerate(mentions):
        chosen[5 + index * 10] = word
    return " ".join(f"{' '.join(chosen[start : start + 10]).capitalize()}." for start in range(0, words, 10))


def key_word(number):
    rest = (number * 7919 + 12345) % 20**6
    return "".join(_SYLLABLES[rest // 20**place % 20] for place in range(6))


class Book:
    """Three unique keys and 60 words an entry.

    Whatever the size, four messages in a row activate 20 entries: 12 by their own keys, 5 from the
    contents of those, and 3 from the contents of the 5. Which 20 they are changes as the story goes on.
    """

    def __init__(self, size):
        self.size = size
        self._clusters = size // 20

    def entries(self):
        rng, entries = random.Random(self.size), {}
        for uid in range(self.size):
            words = rng.choices(_FILLER, k=60)
            member, cluster = divmod(uid, self._clusters)
            if member < 5 or 12 <= member < 15:
                words[5] = self._key(member + (12 if member < 5 else 5), cluster)
            keys = [key_word(uid * 3 + index) for index in range(3)]
            content = " ".join(words) + "."
            entries[uid] = {"uid": uid, "key": keys, "content": content, "order": rng.randrange(200)}
        return entries

    def mentions(self, message):
        """The three keys in the message with this number."""
        cluster = message // 4 * 37 % self._clusters
        return [self._key(message % 4 * 3 + index, cluster) for index in range(3)]

    def _key(self, member, cluster):
        return key_word((member * self._clusters + cluster) * 3 + member % 3)


def saga_state(nodes):
    """Three levels of templates. A member has 10 nodes, itself included, once its defaults are merged."""
    members = max(nodes // 10, 5)
    world = {"$meta": {"template": {"hp": [100, "0 is dead"], "level": 1}}}
    for index in range(members):
        realm = world.setdefault(
            f"realm{index // 50}", {"$meta": {"template": {"faction": "free", "gold": 10}}}
        )
        town = realm.setdefault(f"town{index // 5 % 10}", {"$meta": {"template": {"mood": "calm"}}})
        town[f"npc{index % 5}"] = {
            "name": key_word(index),
            "age": 20 + index % 50,
            "job": "smith",
            "trust": 0,
        }
    return {"world": world}


class Script(NamedTuple):
    """One turn's texts, made before the clock starts. Every reply but the last is swiped away."""

    said: str
    replies: list[str]
    actor: str | None = None
    secret: str | None = None


def play(session, script, *, render=True, form=lambda prompt: prompt.to_openai()["messages"]):
    """Play one turn, and give what a model would be sent."""
    session.append("user", script.said)
    prompt = session.render(actor=script.actor) if render else None
    for index, reply in enumerate(script.replies):
        if index:
            session.swipe()
        session.append("assistant", reply, speaker=script.actor, prompt=prompt)
    if script.secret:
        session.memory.add(script.secret, access={"scope": "private", "owner": script.actor})
    return prompt and form(prompt)


class Plain:
    """400 words of system text, and messages of 60."""

    def __init__(self, *, step=None, consolidate=True):
        self.system = prose(random.Random(1), 400)
        self.name = ("plain" if step is None else f"plain-step{step}") + ("" if consolidate else "-bare")
        self._memory = {"consolidate": consolidate}
        self._history = "{% history %}" if step is None else f"{{% history step={step} %}}"
        self.skip_to(0)

    def skip_to(self, turn):
        """Go on from a store that already holds this many turns."""
        self.rng = random.Random(f"from {turn}")
        self.turns = turn

    def create(self, runtime, **options):
        source = '{% message "system" %}{{ character.description }}{% endmessage %}' + self._history
        card = {"name": "Maren", "description": self.system}
        preset = {"source": source, "budget": BUDGET, "memory": self._memory}
        return runtime.create_session(card, preset=preset, seed=1, **options)

    def script(self):
        self.turns += 1
        return Script(prose(self.rng, 60), [prose(self.rng, 60)])

    def scripts(self, count):
        return [self.script() for _ in range(count)]


class Saga(Plain):
    """The default preset with lore and state, three updates a reply, and a swipe kept on every tenth turn.

    In a group the cards reply in rotation. With ``recall``, every fifth speaker gains a private memory.
    """

    SHOWN = "world.realm0.town0"

    def __init__(self, *, entries=5000, nodes=2000, cards=1, budget=BUDGET, recall=False, preset="roleplay"):
        super().__init__()
        self.name = f"saga-{preset}-{entries}-{nodes}-{cards}-{budget}{'-recall' if recall else ''}"
        self.book = Book(entries)
        self.nodes = nodes
        self.recall = recall
        self.cast = ["Maren", *(key_word(-index).capitalize() for index in range(1, cards))]
        self.preset = {
            "extends": preset,
            "budget": budget,
            "options": {"state": [self.SHOWN]},
            "lore": {"depth": 4},
            "memory": {"recall": recall},
        }

    def create(self, runtime, book=None, **options):
        return runtime.create_session(
            [{"name": name, "description": self.system} for name in self.cast],
            user="Tobin",
            lorebooks=[book or {"entries": self.book.entries()}],
            preset=self.preset,
            state=saga_state(self.nodes),
            seed=1,
            **options,
        )

    def script(self):
        message, actor = 2 * self.turns, self.cast[self.turns % len(self.cast)]
        self.turns += 1
        return Script(
            prose(self.rng, 60, self.book.mentions(message)),
            [self.reply(message + 1) for _ in range(1 if self.turns % 10 else 2)],
            actor,
            prose(self.rng, 20) if self.recall and self.turns % 5 == 0 else None,
        )

    def reply(self, message):
        updates = "\n".join(
            f"_.add('{self.SHOWN}.npc{self.rng.randrange(5)}.{key}', {self.rng.choice((-1, 1))});"
            for key in ("hp", "gold", "trust")
        )
        text = prose(self.rng, 60, self.book.mentions(message))
        return f"{text}\n<UpdateVariable>\n{updates}\n</UpdateVariable>"
