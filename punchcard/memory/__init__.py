"""Memory entries, events and search. Importing this loads no index and no model."""

from .access_log import Retrieval, log_accesses
from .entry import Memory, Relation
from .event import Event
from .events import Events
from .hit import Hit
from .memories import Memories
from .search import Search

__all__ = ["Event", "Events", "Hit", "Memories", "Memory", "Relation", "Retrieval", "Search", "log_accesses"]
