"""The seeded stories that the benchmarks play. A turn is: append the user's message, render, append the reply."""

import random

BUDGET = 8192

_WORDS = (
    "the a and of to in she he you it was had with that at by from into over not but when then said asked "
    "looked walked turned held opened waited smiled whispered door road river tower market lantern sword "
    "letter harbor forest captain stranger innkeeper night morning rain fire stone silver old quiet narrow "
    "cold distant slowly again never almost"
).split()
_FILLER = (
    "the a of and to in with under over beside old quiet narrow bright cold river road market tower garden "
    "harbor lantern bridge winter morning stone copper traveler keeper village story letter window carries "
    "follows remembers watches builds crosses gathers mends slowly often rarely always north south"
).split()
_SYLLABLES = "ba ke di fo gu ha je ki lo mu na pe ri so tu va we xi yo zu".split()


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
        rng = random.Random(size)
        self._clusters = size // 20
        self.entries = {}
        for uid in range(size):
            words = rng.choices(_FILLER, k=60)
            member, cluster = divmod(uid, self._clusters)
            if member < 5 or 12 <= member < 15:
                words[5] = self._key(member + (12 if member < 5 else 5), cluster)
            keys = [key_word(uid * 3 + index) for index in range(3)]
            content = " ".join(words) + "."
            self.entries[uid] = {"uid": uid, "key": keys, "content": content, "order": rng.randrange(200)}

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
        realm = world.setdefault(f"realm{index // 50}", {"$meta": {"template": {"faction": "free", "gold": 10}}})
        town = realm.setdefault(f"town{index // 5 % 10}", {"$meta": {"template": {"mood": "calm"}}})
        town[f"npc{index % 5}"] = {"name": key_word(index), "age": 20 + index % 50, "job": "smith", "trust": 0}
    return {"world": world}


class Plain:
    """400 words of system text, and messages of 60."""

    def __init__(self):
        self.rng = random.Random(1)
        self.system = prose(self.rng, 400)
        self.messages = 0

    def create(self, runtime, **options):
        source = '{% message "system" %}{{ character.description }}{% endmessage %}{% history %}'
        card = {"name": "Maren", "description": self.system}
        return runtime.create_session(card, preset={"source": source, "budget": BUDGET}, seed=1, **options)

    def text(self, role):
        self.messages += 1
        return prose(self.rng, 60)

    def turn(self, session, *, render=True):
        session.append("user", self.text("user"))
        prompt = session.render() if render else None
        session.append("assistant", self.text("assistant"), prompt=prompt)
        return prompt


class Saga(Plain):
    """The default preset with lore and state, three updates a reply, and a swipe kept on every tenth turn."""

    SHOWN = "world.realm0.town0"

    def __init__(self, *, entries=5000, nodes=2000, recall=False, budget=BUDGET):
        super().__init__()
        self.book = Book(entries)
        self.state = saga_state(nodes)
        self.preset = {
            "extends": "roleplay",
            "budget": budget,
            "options": {"state": [self.SHOWN]},
            "lore": {"depth": 4},
            "memory": {"recall": recall},
        }

    def create(self, runtime, *, cards=1, **options):
        names = ["Maren", *(key_word(index).capitalize() for index in range(1, cards))]
        return runtime.create_session(
            [{"name": name, "description": self.system} for name in names],
            user="Tobin",
            lorebooks=[{"entries": self.book.entries}],
            preset=self.preset,
            state=self.state,
            seed=1,
            **options,
        )

    def text(self, role):
        text = prose(self.rng, 60, self.book.mentions(self.messages))
        self.messages += 1
        return text if role == "user" else f"{text}\n<UpdateVariable>\n{self._updates()}\n</UpdateVariable>"

    def turn(self, session, *, render=True):
        session.append("user", self.text("user"))
        prompt = session.render() if render else None
        if self.messages % 20 == 19:
            session.append("assistant", self.text("assistant"), prompt=prompt)
            self.messages -= 1
            session.swipe()
        session.append("assistant", self.text("assistant"), prompt=prompt)
        return prompt

    def _updates(self):
        return "\n".join(
            f"_.add('{self.SHOWN}.npc{self.rng.randrange(5)}.{key}', {self.rng.choice((-1, 1))});"
            for key in ("hp", "gold", "trust")
        )
