"""A session's tree of turns: what each one holds, and how to write, restore and rewrite them."""

from .backend import Backend
from .items import Draft, Item, in_force
from .path import TurnPath
from .record import Message, Record, Step
from .rewrite import rewrite
from .setup import Setup
from .snapshot import Snapshot
from .timeline import Timeline
from .turn import Turn
from .viewpoint import Viewpoint
from .worker import Worker
from .writer import Writer, writing

__all__ = [
    "Backend",
    "Draft",
    "Item",
    "Message",
    "Record",
    "Setup",
    "Snapshot",
    "Step",
    "Timeline",
    "Turn",
    "TurnPath",
    "Viewpoint",
    "Worker",
    "Writer",
    "in_force",
    "rewrite",
    "writing",
]
