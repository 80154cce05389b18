"""Who may know each marker, by the docs alone. It imports nothing of Punchcard, and works all out anew."""

import re
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

CARDS, USER, NARRATOR = ("Ann", "Bo"), "Kai", "Narrator"
ACTORS = (*CARDS, USER, NARRATOR)
BOXES = ("hall", "vault")
TRUST = {"Ann": 99, "Bo": 0, "Kai": 0}
_MARKER = re.compile(r"zq(\d+)x", re.IGNORECASE)
_order = count(1)


def word(marker):
    return f"Zq{marker}x"


def markers_in(text):
    return set(map(int, _MARKER.findall(text)))


class Access(NamedTuple):
    names: frozenset | None = None
    trusted: bool = False

    @classmethod
    def of(cls, text):
        """``"all"``, or names with ``+`` between. A last ``?`` adds the condition of being trusted."""
        names = text.rstrip("?")
        return cls(None if names == "all" else frozenset(names.split("+")), text.endswith("?"))

    def allows(self, actor, trust):
        if actor == NARRATOR:
            return self == ALL
        return (self.names is None or actor in self.names) and (not self.trusted or trust[actor] > 50)

    def __and__(self, other):
        lists = [each.names for each in (self, other) if each.names is not None]
        return Access(frozenset.intersection(*lists) if lists else None, self.trusted or other.trusted)


ALL = Access()


class Grant(NamedTuple):
    """One way to know a marker. ``source`` decides which outputs it may reach."""

    marker: int
    access: Access
    source: str


class Book(NamedTuple):
    """What a card or a lorebook does, as far as secrets go."""

    # Markers and their access: those printed in each prompt, and those that may be.
    prints: dict = {}  # noqa: RUF012
    holds: dict = {}  # noqa: RUF012
    # The markers that a message with the trigger word brings out.
    fires: tuple = ()
    # What it copies into variables: the "vault", or the user's last message. That is "user", "global" for a
    # global variable, or "hidden" for a script, which also reads the messages that the history leaves out.
    copies: tuple = ()
    state: dict = {}  # noqa: RUF012


@dataclass(frozen=True)
class Item:
    """A version of a memory entry or an event. With no ``markers``, it is forgotten."""

    kind: str
    key: int
    markers: tuple
    access: Access
    # The markers of a summary that the host corrected or forgot.
    struck: tuple = ()
    # The key of the note that it is a version of, and so cannot outlive.
    note: int | None = None
    # It left the text alone, and so has that of the version beneath it.
    keeps_text: bool = False
    order: int = field(default_factory=lambda: next(_order))


@dataclass(eq=False)
class Turn:
    parent: "Turn | None" = None
    id: int | None = None
    # The same in each copy and edit.
    origin: int = field(default_factory=lambda: next(_order))
    role: str | None = None
    speaker: str | None = None
    access: Access = ALL
    hidden: bool = False
    said: tuple = ()
    thought: tuple = ()
    has_trigger: bool = False
    tool: tuple = ()
    commands: tuple = ()
    # The notes and events of a reply, and what the host anchored here.
    elements: tuple = ()
    items: tuple = ()
    # What the prompt that it answers may have put in variables. An edit keeps a turn's effects.
    copied: tuple = ()
    op: tuple | None = None
    patch: tuple | None = None
    presence: tuple | None = None
    setting: tuple | None = None

    @property
    def unshown(self):
        """The markers that only its speaker reads."""
        return [*self.tool, *(each[2] for each in self.commands), *(item.key for item in self.elements)]

    @property
    def markers(self):
        return {*self.said, *self.thought, *self.unshown}

    def path(self):
        turns, turn = [], self
        while turn is not None:
            turns.append(turn)
            turn = turn.parent
        return turns[::-1]


def _by_order(turns):
    return sorted((item for turn in turns for item in turn.items), key=lambda item: item.order)


def setting(name, value):
    return next(_order), name, value


class Tenant:
    def __init__(self, name):
        self.name, self.stories, self.entries, self.global_variables = name, [], [], set()
        # The markers of the messages that have had the trigger word.
        self.triggers = set()


class Story:
    def __init__(self, tenant, books, cards, lorebooks, preset, remember):
        """``books`` has a ``Book`` for the name of each card and lorebook."""
        self.tenant, self.books, self.cards, self.remember = tenant, books, cards, remember
        self.first = {"lorebooks": lorebooks, "preset": preset, "note": None, "user": None}
        self.everywhere = []
        self.head = Turn(id=0)
        self.turns = [self.head]
        tenant.stories.append(self)

    def add(self, **fields):
        self.head = Turn(self.head, **fields)
        self.turns.append(self.head)
        return self.head

    def anchor(self, item, everywhere=False):
        turn = self.turns[0] if everywhere else self.head
        turn.items += (item,)

    def update(self, version, everywhere, is_guarded):
        """Each later turn takes up the change, and keeps its own. A guarded one is of the text or access."""

        def own(turn):
            return [item for item in (*turn.elements, *turn.items) if item.key == version.key]

        def changed(item):
            return replace(item, access=item.access & version.access) if is_guarded else item

        start, later = self.turns[0] if everywhere else self.head, []
        for turn in self.turns:
            above = turn.path()[:-1]
            if start in above:
                newest = max((item.order for item in _by_order(above) if item.key == version.key), default=0)
                later += [
                    (turn, item) for item in turn.items if item.key == version.key and item.order > newest
                ]
        first = version
        if everywhere:
            base = (own(start)[-1:] or [item for turn in self.head.path() for item in own(turn)])[0]
            markers = base.markers if version.keeps_text else version.markers
            is_guarded |= not own(start)
            first = replace(version, markers=markers, access=changed(base).access, keeps_text=False)
            later = [each for each in later if each[1] is not base]
        start.items += (first,)
        for turn, item in sorted(later, key=lambda each: each[1].order):
            if item.markers and not version.keeps_text:
                item = replace(item, markers=version.markers, keeps_text=True)
            turn.items += (replace(changed(item), order=next(_order)),)

    def rewrite(self, changed, fields):
        """Edit a turn of the path, or with no ``fields`` delete it."""
        path = self.head.path()
        self.head = fork = changed.parent
        later = path[path.index(changed) + 1 :]
        # A version that an earlier turn's has overruled is not taken along.
        newest = {item.key: item.order for item in _by_order(fork.path())}
        for turn in later if fields is None else [replace(changed, **fields), *later]:
            items = tuple(item for item in turn.items if item.order > newest.get(item.key, 0))
            self.head = replace(turn, parent=self.head, id=None, items=items)
            self.turns.append(self.head)
        versions = self.at().versions
        for turn in self.head.path()[len(fork.path()) :]:
            turn.items = tuple(versions[item.order] for item in turn.items if item.order in versions)

    def erase(self, turns):
        """Empty these turns, and take what they held out of all others. Gives the markers."""
        gone = {marker for turn in turns for marker in turn.markers}
        # An edit that went for a shared phrase may have held a note or a command that another still does.
        gone -= {
            each for turn in self.turns if turn not in turns for each in turn.unshown if each not in turn.tool
        }
        for turn in self.turns:
            if turn in turns:
                vars(turn).update(vars(Turn(turn.parent, turn.id, turn.origin, items=turn.items)))
            turn.copied = tuple(each for each in turn.copied if each[0] not in gone)
            turn.items = tuple(
                each for each in turn.items if gone.isdisjoint(each.markers) and not each.struck
            )
        others = [turn for story in self.tenant.stories if story is not self for turn in story.turns]
        self.tenant.global_variables -= gone - {marker for turn in others for marker in turn.said}
        return gone

    def copy(self, change=lambda turn: {}):
        """Another story with the same tree, in which ``change`` gives each turn's new fields."""
        other = Story(self.tenant, self.books, self.cards, None, None, self.remember)
        copies = {None: None}
        for turn in self.turns:
            copies[turn] = replace(turn, parent=copies[turn.parent], **change(turn))
        other.first, other.everywhere = dict(self.first), list(self.everywhere)
        other.turns, other.head = list(copies.values())[1:], copies[self.head]
        return other

    def at(self, turn=None):
        return Moment(self, turn or self.head)


class Moment:
    """All that holds at a turn, from a walk down its path."""

    def __init__(self, story, turn):
        self.story, self.path = story, turn.path()
        self.messages = [each for each in self.path if each.role]
        self.trust, self.absent, self.patches, self.changes = dict(TRUST), set(), {}, []
        self.boxes = {"hall": {}, "vault": {"a": 1}}
        self.locks = {"hall": ALL, "vault": Access.of("Ann")}
        self.loose, self._grants = {}, None
        for name in story.first["lorebooks"]:
            self.loose |= story.books[name].state
        for each in self.path:
            self._take(each)
        self.settings = sorted([*story.everywhere, *(each.setting for each in self.path if each.setting)])
        self.setup = story.first | {name: value for _, name, value in self.settings}
        self.books = [story.books[name] for name in (*story.cards, *self.setup["lorebooks"])]
        written = [item for each in self.path for item in each.elements]
        self.notes = {item.key for item in written}
        # A note that the host has written on every branch stands apart from its reply.
        lasting = {None, *self.notes, *(item.key for item in self.path[0].items)}
        standing = [item for item in _by_order(self.path) if item.note in lasting]
        depths = {id(item): depth for depth, each in enumerate(self.path) for item in each.items}
        self.items, versions = {}, []
        for item in [*written, *standing]:
            # The newest version holds, and it was made from what its own turn had.
            depth = depths.get(id(item), 0)
            beneath = [each for at, each in versions if each.key == item.key and at <= depth]
            if not beneath:
                item = replace(item, keeps_text=False)
            elif item.keeps_text and beneath[-1].markers:
                item = replace(item, markers=beneath[-1].markers)
            self.items[item.key] = item
            versions.append((depth, item))
        self.versions = {item.order: item for _, item in versions}

    def _take(self, turn):
        if turn.presence:
            name, is_away = turn.presence
            (self.absent.add if is_away else self.absent.discard)(name)
        if turn.patch:
            self.patches[turn.patch[0]] = turn.patch[1:]
            self.changes.append(turn.patch[1:])
        if not (turn.commands or turn.op):
            return
        self._log_values()
        for box, key, marker in turn.commands:
            if self.locks[box].allows(turn.speaker, self.trust):
                self.boxes[box][key] = marker
                self._log_values()
        match turn.op:
            case "trust", name, value:
                self.trust[name] = value
            case "put", box, key, marker:
                self.boxes[box][key] = marker
            case "lock", box, access, key:
                if key is None or self.boxes[box].pop(key, None):
                    self.locks[box] = access
                else:
                    # The batch is rejected on a replay, which must fail closed.
                    self.locks[box] &= access
            case "guard", box, access:
                self.locks[box] &= access
            case "copy", box, key, name if key in self.boxes[box]:
                self.loose[name] = (self.boxes[box][key], self.locks[box])
            case "copy", box, _, name if self.locks[box] != ALL:
                # Rejected too: an empty node keeps the access.
                self.loose[name] = (None, self.locks[box])
            case ("rebuild",):
                self.boxes, self.locks = {box: {} for box in BOXES}, dict.fromkeys(BOXES, ALL)
        self._log_values()

    def _values(self):
        boxed = [(marker, self.locks[box]) for box in BOXES for marker in self.boxes[box].values()]
        return [*boxed, *self.loose.values()]

    def _log_values(self):
        self.changes += self._values()

    def sees(self, actor, access):
        return access.allows(actor, self.trust)

    def scene(self, speaker):
        """Who hears a message that gives no access."""
        present = frozenset(name for name in (*CARDS, USER) if name not in self.absent or name == speaker)
        return Access(present) if self.absent else ALL

    def history(self, actor):
        return [each for each in self.messages if not each.hidden and self.sees(actor, each.access)]

    def state(self, actor):
        house = {
            box: {key: word(marker) for key, marker in self.boxes[box].items()}
            for box in BOXES
            if self.sees(actor, self.locks[box])
        }
        loose = {
            name: word(marker) if marker else {}
            for name, (marker, access) in self.loose.items()
            if self.sees(actor, access)
        }
        return {"trust": self.trust, "house": house, **loose}

    def copied_by(self, actor):
        """What a prompt for ``actor`` may put in variables, each as visible as what it was made from."""
        history, copies = self.history(actor), {each for book in self.books for each in book.copies}
        copied = {each for turn in self.path for each in turn.copied}
        copied |= {(marker, turn.access) for turn in history for marker in self._fired(turn)}
        copied |= {each for book in self.books for each in book.holds.items() if self.sees(actor, each[1])}
        copied |= {(marker, ALL) for marker in self._fired_by_gossip()}
        if not copies.isdisjoint({"user", "global"}):
            last = [turn for turn in history if turn.role == "user"][-1:]
            copied |= {(marker, turn.access) for turn in last for marker in turn.said}
        if "hidden" in copies:
            heard = [turn for turn in self.messages if turn.role == "user" and self.sees(actor, turn.access)]
            # The scan reads the entry that prints the copy.
            copied |= {
                (each, turn.access) for turn in heard[-1:] for each in (*turn.said, *self._fired(turn))
            }
        if "vault" in copies and self.sees(actor, self.locks["vault"]):
            copied |= {(marker, self.locks["vault"]) for marker in self.boxes["vault"].values()}
        return tuple(copied)

    def _fired(self, turn):
        return [marker for book in self.books for marker in book.fires] if turn.has_trigger else []

    def _fired_by_gossip(self):
        """A global variable may hold the trigger word, and the scan reads the entry that prints it."""
        tenant = self.story.tenant
        is_abroad = not tenant.triggers.isdisjoint(tenant.global_variables)
        return [marker for book in self.books for marker in book.fires] if is_abroad else []

    def _remembered(self):
        """What a sheet can be made of."""
        for turn in self.messages:
            if not turn.hidden:
                yield from (Grant(marker, turn.access, "message") for marker in turn.said)
        for item in self.items.values():
            source = "query" if item.kind == "query" else "item"
            yield from (Grant(marker, item.access, source) for marker in item.markers)

    @property
    def grants(self):
        self._grants = self._grants or list(self._every_grant())
        return self._grants

    def _every_grant(self):
        story = self.story
        yield from self._remembered()
        for turn in self.messages:
            if turn.hidden:
                yield from (Grant(marker, turn.access, "hidden") for marker in turn.said)
            else:
                yield from (Grant(marker, turn.access, "asset") for marker in self._fired(turn))
            if own := turn.unshown:
                yield from (Grant(marker, turn.access & Access.of(turn.speaker), "own") for marker in own)
        yield from (Grant(*each, "variable") for turn in self.path for each in turn.copied)
        yield from (Grant(marker, ALL, "variable") for marker in story.tenant.global_variables)
        yield from (Grant(marker, ALL, "asset") for marker in self._fired_by_gossip())
        yield from (Grant(*each, "state") for each in self._values())
        yield from (Grant(*each, "change") for each in self.changes)
        yield from (Grant(*each, "asset") for each in self.patches.values())
        yield from (Grant(self.setup[name], ALL, "asset") for name in ("note", "user") if self.setup[name])
        # A book that was taken out may have left its variables and timers.
        earlier = [name for _, what, names in self.settings if what == "lorebooks" for name in names]
        for name in (*story.cards, *story.first["lorebooks"], *earlier):
            book = story.books[name]
            yield from (Grant(*each, "asset") for each in (book.prints | book.holds).items())
        yield from (Grant(*each, "item") for each in story.tenant.entries)

    def known(self, actor):
        """For each marker that ``actor`` may know, the sources by which it may."""
        known = {}
        for marker, access, source in self.grants:
            if self.sees(actor, access):
                known.setdefault(marker, set()).add(source)
        for marker, _ in self.copied_by(actor) if any("hidden" in book.copies for book in self.books) else ():
            if "hidden" in known.get(marker, ()) or any(marker in book.fires for book in self.books):
                known.setdefault(marker, set()).add("variable")
        story = self.story
        for other in story.tenant.stories:
            if other is not story and story.remember and other.remember == story.remember:
                there = other.at()
                is_same = actor in CARDS and story.cards[CARDS.index(actor)] in other.cards
                for marker, access, source in there._remembered():
                    if source != "query" and (access == ALL or (is_same and there.sees(actor, access))):
                        known.setdefault(marker, set()).add("shared")
        return known
