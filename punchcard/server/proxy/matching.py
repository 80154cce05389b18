"""Finds which of a client's messages are stored ones, and makes the path read as they do, by branching."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import islice, pairwise
from typing import Any, NamedTuple

from ... import Access, Configuration, Session, Turn
from .messages import ClientMessage, Key, is_comparable, keys_of, likeness, role_of

_ROOT = 0
_SLACK = 20
# A client that has trimmed its oldest messages can go back this many at once.
_FURTHEST_REWIND = 5000
# An edit copies every later turn. What is past this many copies is left for the next request.
_MOST_COPIES = 2000
_MOST_BRANCHES = 1000
_MOST_GREETINGS = 20
_MOST_SECRETS = 20

# A stored message, and what the client has in its place.
Difference = tuple[Turn, ClientMessage | None]


class Alignment(NamedTuple):
    """``pairs`` are rising indexes into what was said and into ``stored``, which ends at the head."""

    stored: list[Turn]
    pairs: list[tuple[int, int]]
    reaches_root: bool


def align(session: Session, configuration: Configuration, said: list[ClientMessage]) -> Alignment:
    unread = filter(is_comparable, session.tree.ancestors())
    stored: list[Turn] = []
    for more in (len(said) + _SLACK, _FURTHEST_REWIND):
        wanted = len(stored) + more
        stored += islice(unread, more)
        pairs = _pairs(said, stored, configuration)
        if pairs or len(stored) < wanted or len(said) < 2:
            break
    return Alignment(stored[::-1], pairs, len(stored) < wanted)


def _pairs(
    said: list[ClientMessage], newest_first: list[Turn], configuration: Configuration
) -> list[tuple[int, int]]:
    forms = [keys_of(each, configuration) for each in newest_first]
    usual: dict[Key, Key] = {key: keys[0] for keys in forms for key in keys}
    usual |= {keys[0]: keys[0] for keys in forms}
    ours, theirs = [keys[0] for keys in forms], [usual.get(each.key, each.key) for each in reversed(said)]
    # Of equally long runs the matcher takes the first, which in these reversed lists is the newest.
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    found = [(block.b + step, block.a + step) for block in blocks for step in range(block.size)]
    if len(found) == 1 and found[0][0] == 0 and said[-1].role == "user":
        # People repeat themselves: alone, a line is known only as the one that was last answered.
        is_latest = all(role_of(each) != "user" for each in newest_first[: found[0][1]])
        found = found if is_latest else []
    return [(len(said) - 1 - i, len(ours) - 1 - j) for i, j in reversed(found)]


class NewMessage(NamedTuple):
    role: str
    text: str
    speaker: str | None
    access: Access | None
    pictures: list[dict[str, Any]]

    def add_to(self, session: Session) -> None:
        parts: list[Mapping[str, Any]] = [{"type": "text", "text": self.text}, *self.pictures]
        has_pictures = self.pictures and self.role == "user"
        session.append(
            self.role, parts if has_pictures else self.text, speaker=self.speaker, access=self.access
        )


class Matcher:
    """Make each call inside a transaction. A message that the client no longer sends stays if it is older
    than all that it does send: the client has trimmed it, not deleted it.
    """

    def __init__(self, session: Session) -> None:
        # The player's new input, if the messages end with one. It is left for the caller, and for triage.
        self.input: NewMessage | None = None
        # What ``match`` leaves to ``rewrite``. Newest first, as a rewrite gives new ids to all later turns.
        self.differences: list[Difference] = []
        self._session = session
        self._head = session.head
        self._configuration = session.configuration()

    def match(self, said: list[ClientMessage]) -> None:
        if not said:
            return
        self._join_continuation(said)
        found = align(self._session, self._configuration, said)
        root = self._session.turn(_ROOT)
        if not found.pairs:
            if start := self._joining(found, said):
                return self.extend(start, said, found.stored)
            return self.extend(root, self._from_greeting(said), found.stored)
        if found.pairs[0][0] > 0:
            chat = self._from_greeting(said)
            if self._follow(root, chat)[1] >= len(found.pairs):
                return self.extend(root, chat, found.stored)
        differences = self._before_the_first(found, said)
        for (i, j), (next_i, next_j) in pairwise(found.pairs):
            if next_j > j + 1:
                if self._is_another_branch(self._fork(found, j + 1), said, i + 1, found):
                    break
                differences += _paired(found.stored[j + 1 : next_j], said[i + 1 : next_i])
        else:
            i, j = found.pairs[-1]
            while self._is_mended(found, j + 1, said[i + 1 :]):
                i, j = i + 1, j + 1
                differences.append((found.stored[j], said[i]))
        self.extend(self._fork(found, j + 1), said[i + 1 :], found.stored)
        copies, depth = 0, self._session.head.depth
        for old, new in reversed(differences):
            if copies <= _MOST_COPIES:
                self.differences.append((old, new))
            copies += depth - old.depth

    def rewrite(self, old: Turn, new: ClientMessage | None) -> None:
        if new is None and not old.tool_calls:
            self._session.delete(old.id)
        elif new is not None and old.action is None:
            if swipe := self._known(self._session.turn(old.parent or _ROOT), new):
                self._session.edit(old.id, swipe.text or "")
            else:
                self._edit(old, new)

    def match_pictures(self, said: list[ClientMessage]) -> None:
        """Clients leave old pictures out, so those count only in the last message."""
        stored = next(filter(is_comparable, self._session.tree.ancestors()), None)
        if not (said and said[-1].pictures and stored and stored.role == said[-1].role == "user"):
            return
        given = (part.get("image_url") for part in said[-1].pictures)
        urls = [each.get("url") if isinstance(each, dict) else each for each in given]
        if urls != list(map(self._session.image, stored.images)):
            self._session.checkout(stored.parent or _ROOT)
            self._new(said[-1], stored.access).add_to(self._session)

    def extend(self, start: Turn, said: list[ClientMessage], path: Sequence[Turn] = ()) -> None:
        """Go on from ``start``, along the branches that exist for as long as there are any.

        ``path`` has the messages up to the old head. Those after ``start`` are being replaced.
        """
        secrets = [each for each in path if each.depth > start.depth and each.access != Access()]
        tip, followed = self._follow(start, said)
        self._session.checkout(tip.id)
        for index, each in enumerate(said[followed:]):
            original = None if index else self._edited_reply(tip, each)
            if original is None:
                new = self._new(each, self._access(each, secrets[:_MOST_SECRETS]))
                if each is said[-1] and each.role == "user" and not each.pictures:
                    self.input = new
                else:
                    new.add_to(self._session)
            else:
                self._session.checkout(original.id)
                self._edit(original, each)

    def _join_continuation(self, said: list[ClientMessage]) -> None:
        """A request to continue can be the very same as an empty send. The next one shows which it was."""
        newest = list(islice(filter(is_comparable, self._session.tree.ancestors()), 2))
        if [turn.role for turn in newest] != ["assistant", "assistant"]:
            return
        second, first = newest
        rest = keys_of(second, self._configuration)[0][1]
        joined = {(role, text + rest) for role, text in keys_of(first, self._configuration)}
        if whole := next((each for each in said[-_SLACK:] if each.key in joined), None):
            before = whole.text.rstrip().removesuffix((second.display_text or "").strip())
            blank = before[len(before.rstrip()) :]
            self._session.delete(second.id)
            self._session.edit(
                first.id, f"{(first.text or '').rstrip()}{blank}{(second.text or '').lstrip()}"
            )
            self._head = self._session.head

    def _is_mended(self, found: Alignment, index: int, rest: list[ClientMessage]) -> bool:
        """Whether the client's next message is the path's next reply in other words, and no swipe of it."""
        if (
            not rest
            or index == len(found.stored)
            or not rest[0].role == found.stored[index].role == "assistant"
        ):
            return False
        fork = self._fork(found, index)
        if self._known(fork, rest[0]):
            return False
        closest = self._edited_reply(fork, rest[0])
        return closest.id == found.stored[index].id if closest else index == len(found.stored) - 1

    def _joining(self, found: Alignment, said: list[ClientMessage]) -> Turn | None:
        """A client with no reply of its own joins the story where it stands; any other starts a new one."""
        if any(each.role == "assistant" for each in said):
            return None
        asked = [index for index, each in enumerate(found.stored) if role_of(each) == "user"]
        if found.reaches_root and len(asked) == 1 and self._likeness(found.stored[asked[0]], said[0]):
            return self._fork(found, asked[0])
        return self._head

    def _from_greeting(self, said: list[ClientMessage]) -> list[ClientMessage]:
        """What a client puts ahead of one of the card's greetings is a note or an example."""
        firsts = self._session.children(_ROOT, limit=_MOST_GREETINGS)
        greetings = [each for each in firsts if each.is_greeting]
        for index, each in enumerate(said[:_MOST_GREETINGS]):
            if any(self._likeness(greeting, each) for greeting in greetings):
                return said[index:]
        return said

    def _before_the_first(self, found: Alignment, said: list[ClientMessage]) -> list[Difference]:
        """Edits of the client's oldest messages. Anything else there is its summary, or an example."""
        i, j = found.pairs[0]
        start_together = found.reaches_root and i == j
        differences: list[Difference] = []
        for old, new in zip(reversed(found.stored[:j]), reversed(said[:i]), strict=False):
            if not (self._likeness(old, new) or (start_together and role_of(old) == new.role)):
                break
            differences.append((old, new))
        return differences[::-1]

    def _is_another_branch(self, fork: Turn, said: list[ClientMessage], start: int, found: Alignment) -> bool:
        """Whether a branch from the fork holds every later reply that the present one does."""
        reached = start + self._follow(fork, said[start:])[1]
        return reached > start and all(i < reached or said[i].role == "user" for i, _ in found.pairs)

    def _fork(self, found: Alignment, index: int) -> Turn:
        """The turn just before a stored message, so that ops and patches before that one are kept."""
        if index == len(found.stored):
            return self._head
        return self._session.turn(found.stored[index].parent or _ROOT)

    def _follow(self, tip: Turn, said: list[ClientMessage]) -> tuple[Turn, int]:
        for followed, each in enumerate(said):
            known = self._known(tip, each)
            if known is None:
                return tip, followed
            tip = known
        return tip, len(said)

    def _known(self, parent: Turn, said: ClientMessage) -> Turn | None:
        branches = self._next_messages(parent)
        return next((each for each in branches if said.key in keys_of(each, self._configuration)), None)

    def _next_messages(self, parent: Turn) -> Iterator[Turn]:
        """Newest first, looking past turns that no client has."""
        waiting = self._session.children(parent.id)
        for _ in range(_MOST_BRANCHES):
            if not waiting:
                return
            turn = waiting.pop()
            if is_comparable(turn):
                yield turn
            else:
                waiting += self._session.children(turn.id)

    def _edited_reply(self, parent: Turn, said: ClientMessage) -> Turn | None:
        return self._closest(self._next_messages(parent), said) if said.role == "assistant" else None

    def _closest(self, candidates: Iterable[Turn], said: ClientMessage) -> Turn | None:
        closest = max(candidates, key=lambda each: self._likeness(each, said), default=None)
        return closest if closest and self._likeness(closest, said) else None

    def _likeness(self, stored: Turn, said: ClientMessage) -> float:
        ours = keys_of(stored, self._configuration)[0]
        # A client does not keep the prefill that a reply began with.
        lacks_prefill = (
            ours[0] == said.role == "assistant" and stored.meta is not None and ours[1].endswith(said.key[1])
        )
        return likeness(ours, said.key) or (0.5 if lacks_prefill else 0)

    def _edit(self, old: Turn, new: ClientMessage) -> None:
        """The client never saw a reply's updates, so mending its words must not take them back."""
        text = new.text.strip().removeprefix(f"{old.speaker}: ")
        is_plain = self._configuration.display_text(text) == text
        self._session.edit(old.id, text, keep_updates=is_plain and bool(self._likeness(old, new)))

    def _access(self, said: ClientMessage, replaced: list[Turn]) -> Access | None:
        """A client cannot say who may know a message, so a reworded secret must stay one."""
        closest = self._closest(replaced, said)
        return closest.access if closest else None

    def _new(self, said: ClientMessage, access: Access | None) -> NewMessage:
        cards = [card.name for card in self._configuration.cards]
        people = [self._configuration.user] if said.role == "user" else cards
        name = next((each for each in people if said.name == each or said.text.startswith(f"{each}: ")), None)
        return NewMessage(
            said.role, said.text.removeprefix(f"{name}: " if name else ""), name, access, said.pictures
        )


def _paired(stored: list[Turn], said: list[ClientMessage]) -> Iterator[Difference]:
    """A message that the client has besides, in the midst of known ones, is a note that it injected."""
    unused = list(said)
    for old in stored:
        new = next((each for each in unused if each.role == role_of(old)), None)
        if new is not None:
            unused.remove(new)
        yield old, new
