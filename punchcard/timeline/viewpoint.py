"""The story as one actor knows it at one turn."""

from collections.abc import Callable, Iterator

from ..access import GLOBAL, Access
from ..meter import Meter
from .record import Message, Record
from .timeline import Timeline


class Viewpoint:
    def __init__(
        self, timeline: Timeline, record: Record, actor: str | None, meter: Callable[[], Meter] | None = None
    ) -> None:
        self.timeline = timeline
        self.record = record
        self.path = timeline.path(record)
        self.snapshot = timeline.snapshot(record)
        self.setup = timeline.setup(self.snapshot)
        self.actor = self.setup.actor(actor)
        self.viewer = timeline.backend.viewer(self.snapshot, self.setup, self.actor, meter)

    def shown(
        self, start: Record | None = None, verdicts: dict[Access, bool] | None = None
    ) -> Iterator[tuple[Record, Message]]:
        """The history, newest first. A scene that the actor missed is skipped in one step.

        ``verdicts`` is told how each access with a condition came out.
        """
        earlier, sees = self.timeline.earlier, self.viewer.sees
        record = earlier((start or self.record).last_shown)
        while record is not None:
            message = record.step.message
            assert message is not None
            is_seen = message.access is GLOBAL or sees(message.access)
            if message.access.condition and verdicts is not None:
                verdicts[message.access] = is_seen
            if is_seen:
                yield record, message
                record = earlier(record.previous)
            else:
                record = earlier(record.previous_scene)

    def count_shown(self) -> int:
        """The length of the history, in one step for each scene."""
        count = 0
        record = self.timeline.earlier(self.record.last_shown)
        while record is not None:
            before = None if record.previous_scene is None else self.timeline.record(record.previous_scene)
            if record.message is not None and self.viewer.sees(record.message.access):
                count += record.totals.shown - (before.totals.shown if before else 0)
            record = before
        return count

    def messages(self) -> Iterator[tuple[Record, Message]]:
        """All that the actor may know, hidden ones too, newest first."""
        for record in self.timeline.walk(self.record):
            if not record.totals.messages:
                return
            if record.message is not None and self.viewer.sees(record.message.access):
                yield record, record.message

    def text_of(self, message: Message) -> str:
        """Only its speaker sees a reply's reasoning and update blocks."""
        return message.text if message.speaker == self.actor else message.display_text
