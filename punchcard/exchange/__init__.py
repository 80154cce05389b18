"""Moves chats, cards, books and whole stories in and out."""

from .assets import export_card, export_lorebook
from .chat_export import export_chat
from .chat_import import import_chat
from .files import FileSource, Progress
from .save_export import export_save
from .save_import import import_save

__all__ = [
    "FileSource",
    "Progress",
    "export_card",
    "export_chat",
    "export_lorebook",
    "export_save",
    "import_chat",
    "import_save",
]
