"""All that holds at one turn, and its keyframe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..state import StoryData, replay_all
from ..store.codec import decode, encode
from .record import Record, Step


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Never changed once made, so neighbouring turns share nearly all of it."""

    data: StoryData
    variables: Mapping[str, Any]
    timers: Any
    # "cards", "books" and "preset" (content hashes), "user", "note", and "away" (name to boolean).
    config: Mapping[str, Any]

    def after(self, data: StoryData, steps: Sequence[Step]) -> "Snapshot":
        variables, timers, config = self.variables, self.timers, self.config
        if any(step.variables or step.unset for step in steps):
            variables = dict(variables)
            for step in steps:
                for name in step.unset or ():
                    variables.pop(name, None)
                variables.update(step.variables or {})
        for step in steps:
            if step.timers is not None:
                timers = step.timers
            if step.config:
                # Name by name, so that deleting one character's exit leaves the others' as they were.
                away = {**config.get("away", {}), **step.config.get("away", {})}
                config = {**config, **step.config, "away": away}
        return Snapshot(data, variables, timers, config)

    def replay(self, records: Sequence[Record]) -> "Snapshot":
        logs = [
            (record.result.get("oplog", []), record.result.get("patchlog", []))
            for record in records
            if "oplog" in record.result or "patchlog" in record.result
        ]
        return self.after(
            replay_all(self.data, logs) if logs else self.data, [record.step for record in records]
        )

    def to_bytes(self) -> bytes:
        return encode(
            {
                "tree": self.data.tree,
                "patches": self.data.patches,
                "variables": self.variables,
                "timers": self.timers,
                "config": self.config,
            }
        )

    @classmethod
    def from_bytes(cls, body: bytes) -> "Snapshot":
        fields = decode(body)
        data = StoryData(fields["tree"], fields["patches"])
        return cls(data, fields["variables"], fields["timers"], fields["config"])

    @classmethod
    def of_root(cls, root: Record) -> "Snapshot":
        data = StoryData(root.result["tree"], root.result["patches"])
        return cls(data, {}, {}, {}).after(data, [root.step])
