"""From a seed to a program: a list of plain steps, which still plays when any of them are taken out.

A step's ``n`` gives its markers, from ``n * 10`` on. ``pick`` chooses among whatever there is by then.
"""

from random import Random

from .model import BOXES, CARDS, NARRATOR, USER

# For each kind: the share of programs that use it, and its weight in those.
KINDS = {
    "say": (1, 12),
    "answer": (0.7, 3.5),
    "stream": (0.45, 3),
    "tool": (0.2, 2),
    "apply": (0.55, 5),
    "patch": (0.3, 2),
    "presence": (0.4, 2),
    "configure": (0.25, 1.5),
    "remember": (0.5, 3),
    "update": (0.45, 2.5),
    "forget": (0.35, 1.5),
    "event": (0.3, 2),
    "search": (0.15, 1),
    "tenant_memory": (0.05, 1),
    "consolidate": (0.2, 1),
    "correct": (0.15, 2),
    "swipe": (0.5, 1.5),
    "checkout": (0.5, 1.5),
    "edit": (0.55, 2),
    "delete": (0.5, 1.5),
    "erase": (0.12, 1),
    "erase_entry": (0.07, 1),
    "erase_tenant": (0.015, 0.7),
    "overreach": (0.05, 1),
    "close": (0.15, 0.7),
    "story": (0.12, 1.5),
    "save": (0.05, 0.6),
    "chat": (0.06, 0.6),
    "retell": (0.04, 0.6),
    "switch": (0.1, 3),
    "reopen": (0.005, 0.6),
    "proxy": (0.05, 4),
    "check": (0.2, 0.4),
}
_BOOKS = {
    "plain": 0.5,
    "sticky": 0.15,
    "timed": 0.2,
    "conditional": 0.1,
    "fired": 0.1,
    "relay": 0.1,
    "gossip": 0.07,
    "burglar": 0.07,
    "initvar": 0.07,
    "misspelt": 0.05,
    "scripts": 0.04,
}
_PRESETS = {"wide": 64, "recalling": 10, "narrow": 20, "rpg": 3, "classic": 3}
_SECRETS = ("Ann", "Ann", "Bo", "Ann+Kai", "Bo+Kai", "Ann+Bo", "all?", "all?", "Ann+Kai?")
_REST = 0.05
_SAY = {"do": "say", "speaker": USER}


def generate(seed):
    return _Generator(seed).program()


class _Generator:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.kinds = {kind: weight for kind, (share, weight) in KINDS.items() if random.random() < share}
        if "proxy" in self.kinds:
            # Its client would have to send the calls back.
            self.kinds.pop("tool", None)
        self.secrecy = random.choice((0.15, 0.4, 0.7))
        self.hiding = random.choice((0, 0, 0.2))
        self.extras = random.choice((0, 0.3, 0.6))

    def program(self):
        kinds = self.random.choices(list(self.kinds), self.kinds.values(), k=self.random.randint(20, 95))
        steps = [{"do": kind, **getattr(self, kind, dict)()} for kind in kinds]
        for plot in self.plots():
            if all(step["do"] in self.kinds for step in plot) and self.chance(0.5):
                at = self.random.randint(0, len(steps))
                steps[at:at] = plot
        steps = [{"do": "story", **self.story()}, *({**step, "n": n} for n, step in enumerate(steps, 10))]
        return [{key: value for key, value in step.items() if value or key == "pick"} for step in steps]

    def plots(self):
        """Runs of steps that depend on each other, which chance alone seldom lines up."""
        box, access = {"box": "hall", "key": self.one("a", "b")}, self.one(*_SECRETS)
        return [
            [
                {"do": "say", "speaker": "Ann", "command": list(box.values())},
                {"do": "apply", "op": "lock_and_take", **box, "access": access},
                {"do": "apply", "op": "put", **box},
                {"do": "delete", "pick": 2},
            ],
            [
                {"do": "say", "speaker": USER, "access": "all?"},
                {"do": "answer", "actor": "Ann"},
                {"do": "apply", "op": "trust", "name": "Ann"},
            ],
            self.there_and_back(
                {"do": "remember"}, *({"do": "update", **self.update(), "pick": 0} for _ in "ab")
            ),
            self.there_and_back(
                _SAY, {"do": "correct", "pick": 0, "what": "content", "tag": "scene"}, {"do": "consolidate"}
            ),
        ]

    def there_and_back(self, first, later, earlier):
        """``later`` is done a turn after ``first``, and then ``earlier`` back at the turn of ``first``."""
        return [
            first,
            _SAY,
            later,
            _SAY,
            {"do": "checkout", "pick": 1},
            earlier,
            {"do": "checkout", "pick": 0},
        ]

    def chance(self, share):
        return self.random.random() < share

    def one(self, *choices):
        return self.random.choice(choices)

    def pick(self):
        return {"pick": int(self.random.expovariate(0.3))}

    def access(self):
        return {"access": self.one(*_SECRETS) if self.chance(self.secrecy) else None}

    def books(self):
        return [name for name, share in _BOOKS.items() if self.chance(share)]

    def preset(self):
        return self.random.choices(list(_PRESETS), _PRESETS.values())[0]

    def elements(self):
        return {
            "command": self.chance(self.extras) and [self.one(*BOXES), self.one("a", "b")],
            "note": self.chance(self.extras)
            and self.one("global", "global", "private", "shared", "replaces"),
            "event": self.chance(self.extras / 2) and self.one("global", "private", "shared"),
            "think": self.chance(self.extras / 2),
        }

    def story(self):
        return {
            "cards": [
                self.one("ann", "ann", "ann", "ann", "namesake", "ann_listens"),
                self.one("bo", "bo", "bo_repeats", "bo_has_lore"),
            ],
            "books": self.books(),
            "preset": self.preset(),
            "remember": self.chance(0.9 if "story" in self.kinds else 0.2),
            "other_tenant": "story" in self.kinds and self.chance(0.25),
            "rest": self.chance(_REST),
            **self.pick(),
        }

    def say(self):
        speaker = self.one(USER, USER, USER, USER, *CARDS, *CARDS, NARRATOR)
        return {
            "speaker": speaker,
            **self.access(),
            "hidden": self.chance(self.hiding),
            "trigger": self.chance(0.15),
            **(self.elements() if speaker in CARDS else {}),
        }

    def answer(self):
        actor = self.one(*CARDS, *CARDS, *CARDS, NARRATOR)
        return {"actor": actor, **self.access(), **(self.elements() if actor in CARDS else {})}

    def stream(self):
        mode = self.one("normal", "regenerate", "continue", "impersonate", "abandon")
        return {"actor": self.one(*CARDS), "mode": mode, **self.access(), **self.elements()}

    def tool(self):
        return {"speaker": self.one(*CARDS), **self.access()}

    def apply(self):
        op = self.one(
            "put", "put", "put", "trust", "trust", "trust", "lock", "lock_and_take", "copy", "rebuild"
        )
        if op == "trust":
            return {"op": op, "name": self.one(*CARDS, USER)}
        access = self.one(*_SECRETS) if op.startswith("lock") else None
        return {"op": op, "box": self.one(*BOXES), "key": self.one("a", "b"), "access": access}

    def patch(self):
        return {"what": self.one("content", "whole", "extensions", "new", "scenario"), **self.access()}

    def overreach(self):
        return {"what": self.one("year_one", "doubling")}

    def presence(self):
        return {"name": self.one(*CARDS, *CARDS, USER)}

    def configure(self):
        what = self.one("note", "user", "preset", "lorebooks")
        value = {"preset": self.preset, "lorebooks": self.books}.get(what, list)()
        return {"what": what, "value": value, "everywhere": self.chance(0.3)}

    def remember(self):
        return {**self.access(), "pinned": self.chance(0.3), "everywhere": self.chance(0.2)}

    def update(self):
        what = self.one("content", "content", "importance", "pinned", "access")
        access = self.one(*_SECRETS) if what == "access" else None
        return {**self.pick(), "what": what, "access": access, "everywhere": self.chance(0.15)}

    def forget(self):
        return {**self.pick(), "everywhere": self.chance(0.2)}

    def search(self):
        return {"actor": self.one(*CARDS, USER)}

    def correct(self):
        what = self.one("importance", "content", "forget")
        return {**self.pick(), "what": what, "tag": self.one("scene", "quote")}

    def edit(self):
        return {**self.pick(), "how": self.one("anew", "anew", "keep_updates", "typo")}

    def proxy(self):
        how = self.one("send", "send", "regenerate", "reword")
        return {"actor": self.one(*CARDS), "how": how, "stream": self.chance(0.5), **self.elements()}

    event = tenant_memory = access
    checkout = delete = erase = erase_entry = pick
