"""Finds which of a client's messages are which stored ones."""

from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

from ...timeline import Message, Record, Setup, Timeline
from .said import Key, Said, keys_of

_SLACK = 20
# A client that has trimmed its oldest messages can go back this many at once.
_FURTHEST_REWIND = 5000


class Stored(NamedTuple):
    record: Record
    message: Message


class Alignment(NamedTuple):
    """``pairs`` are rising indexes into what was said and into ``stored``, which ends at the head."""

    stored: list[Stored]
    pairs: list[tuple[int, int]]
    reaches_root: bool


def comparable(record: Record) -> Message | None:
    """The message, if a client could have it. The others stay where they are, whatever it sends."""
    message = record.message
    if message is None or message.hidden or message.role == "system" or not message.display_text.strip():
        return None
    return message


def align(timeline: Timeline, head: Record, setup: Setup, said: list[Said]) -> Alignment:
    unread = (Stored(record, message) for record in timeline.walk(head) if (message := comparable(record)))
    stored: list[Stored] = []
    for more in (len(said) + _SLACK, _FURTHEST_REWIND):
        wanted = len(stored) + more
        stored += islice(unread, more)
        pairs = _pairs(said, stored, setup)
        if pairs or len(stored) < wanted or len(said) < 2:
            break
    return Alignment(stored[::-1], pairs, len(stored) < wanted)


def _pairs(said: list[Said], newest_first: list[Stored], setup: Setup) -> list[tuple[int, int]]:
    forms = [keys_of(each.message, setup) for each in newest_first]
    usual: dict[Key, Key] = {key: keys[0] for keys in forms for key in keys}
    usual |= {keys[0]: keys[0] for keys in forms}
    ours, theirs = [keys[0] for keys in forms], [usual.get(each.key, each.key) for each in reversed(said)]
    # Of equally long runs the matcher takes the first, which in these reversed lists is the newest.
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    found = [(block.b + step, block.a + step) for block in blocks for step in range(block.size)]
    if len(found) == 1 and found[0][0] == 0 and said[-1].role == "user":
        # People repeat themselves: alone, a line is known only as the one that was last answered.
        is_latest = all(each.message.role != "user" for each in newest_first[: found[0][1]])
        found = found if is_latest else []
    return [(len(said) - 1 - i, len(ours) - 1 - j) for i, j in reversed(found)]
