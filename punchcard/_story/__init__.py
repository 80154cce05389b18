"""A session's tree of turns: what each one holds, and how to write and restore them."""

from .items import Draft, Item, in_force
from .record import Record, Step, Turn
from .snapshot import Setup, Snapshot
from .timeline import Follower, ReplacedError, Store, Timeline, TurnPath
from .viewpoint import Viewpoint
from .writer import Writer, writing

__all__ = [
    "Draft",
    "Follower",
    "Item",
    "Record",
    "ReplacedError",
    "Setup",
    "Snapshot",
    "Step",
    "Store",
    "Timeline",
    "Turn",
    "TurnPath",
    "Viewpoint",
    "Writer",
    "in_force",
    "writing",
]
