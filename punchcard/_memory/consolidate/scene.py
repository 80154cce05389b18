"""Reads one scene: a stretch of messages that is consolidated together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._access import Access
from ..._base.cache import SHEETS, Cache
from ..._base.message import replace_names
from ..._story import Record, Setup
from ..rules.events import Happening, describe, event_type
from ..rules.names import Cast
from ..rules.quotes import BY_THE_PLAYER, TAKEN_TO_HEART, Quote, find_quotes, is_taken_to_heart
from ..rules.text import MESSAGE_CHARS, Sentence, topic_words
from ..rules.voices import read_message

_EVENTS_PER_SCENE = 5
_MESSAGES_PER_BREATH = 8
_BYTES_PER_SENTENCE = 2048

# A message that leaves the window before its scene is closed is quoted for the prompt first.
_quotes: Cache[object, list[Quote]] = Cache(SHEETS)


class Said(NamedTuple):
    """A message."""

    line: int
    speaker: str
    text: str


@dataclass
class Strand:
    """The messages of a scene that share one access. Strands never meet, so no secret can cross over."""

    access: Access
    cast: Cast
    messages: list[Said] = field(default_factory=list)
    # Those of each message.
    sentences: list[list[Sentence]] = field(default_factory=list)

    @property
    def heard(self) -> list[Sentence]:
        return [sentence for message in self.sentences for sentence in message]

    def is_heard_by(self, name: str) -> bool:
        """Whatever the state becomes."""
        access = self.access
        return not access.condition and (
            access.scope == "global" or name in (access.owner, *access.participants)
        )


class Scene:
    """The ``line`` of a message or a sentence is an index into ``records``.

    ``yield_or_cancel`` lets other threads run.
    """

    def __init__(self, records: Sequence[Record], setup: Setup, yield_or_cancel: Callable[[], None]) -> None:
        self.records = records
        self.setup = setup
        self._yield_or_cancel = yield_or_cancel
        self._cast = Cast([*setup.cards, setup.user])
        self._strands: dict[Access, Strand] = {}
        for line, record in enumerate(records):
            self._read(line, record)
            self._breathe(line)
        self.strands = list(self._strands.values())

    def quotes(self, strand: Strand) -> Iterator[tuple[Quote, float]]:
        """Each with what the talk around it adds to its rank."""
        messages: list[list[Sentence]] = [[], *strand.sentences, []]
        for place, message in enumerate(strand.sentences, 1):
            speaker = message[0].speaker
            previous, reply = (
                each if each and each[0].speaker != speaker else []
                for each in messages[place - 1 : place + 2 : 2]
            )
            for quote in _quotes_in(message, previous, strand.cast):
                yield (
                    quote,
                    BY_THE_PLAYER * (speaker == self.setup.user) + TAKEN_TO_HEART * is_taken_to_heart(reply),
                )
            self._breathe(place)

    def happenings(self, strand: Strand) -> Iterator[tuple[Record, Happening]]:
        """The weightiest few, one to a message."""
        found = [(said, kind) for said in strand.heard if (kind := event_type(said))]
        best: dict[int, tuple[Sentence, str]] = {}
        for said, kind in sorted(found, key=lambda event: len(topic_words(event[0])), reverse=True):
            if len(topic_words(said)) > 1:
                best.setdefault(said.line, (said, kind))
        for line in sorted(list(best)[:_EVENTS_PER_SCENE]):
            yield self.records[line], describe(*best[line], strand.cast)

    def _breathe(self, count: int) -> None:
        if not (count + 1) % _MESSAGES_PER_BREATH:
            self._yield_or_cancel()

    def _read(self, line: int, record: Record) -> None:
        message = record.message
        if message is None or record.hidden or message.tool_call_id:
            return
        speaker = "" if message.role == "system" else message.speaker
        text = replace_names(record.display_text, self.setup.char(speaker), self.setup.user)
        if not (sentences := read_message(text, speaker, line)):
            return
        strand = self._strands.setdefault(record.access, Strand(record.access, self._cast))
        if speaker.strip() and speaker not in strand.cast.names:
            strand.cast = Cast([*strand.cast.names, speaker])
        strand.messages.append(Said(line, speaker, text[:MESSAGE_CHARS]))
        strand.sentences.append(sentences)


def _quotes_in(message: list[Sentence], previous: list[Sentence], cast: Cast) -> list[Quote]:
    asked = [each for each in previous if not each.is_narration][-1:]
    key = (cast.names, len(message), *[each[1:] for each in (*message, *asked)])
    found = _quotes.get(key)
    if found is None:
        return _quotes.put(key, find_quotes(message, previous, cast), _BYTES_PER_SENTENCE * len(message))
    return [each.at(message[0].line, previous[0].line if previous else 0) for each in found]
