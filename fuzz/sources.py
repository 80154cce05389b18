"""The files behind each harness: their coverage guides it, and their strings are its dictionary."""

from pathlib import Path

ROOT = Path(__file__).parents[1]

_SOURCES = {
    "stream": [
        "_lang/reply/reader.py",
        "_lang/reply/stream.py",
        "_lang/reply/marks.py",
        "_lang/reply/display.py",
    ],
    "literal": ["_lang/reply/literals.py"],
    "patch_block": ["_lang/reply/patch_block.py", "_lang/reply/literals.py"],
    "macro_text": ["_lang/macros/*.py"],
    "ejs": ["_lang/js/*.py"],
    "jinja": ["_lang/jinja/*.py"],
    "story_string": ["_lang/story_string.py"],
    "yaml": ["_base/yaml.py"],
    "container": ["_assets/png.py", "_assets/containers.py"],
    "archive": ["_assets/byaf.py", "_assets/containers.py"],
    "card_file": ["_assets/card/*.py", "_assets/files.py"],
    "book_file": ["_assets/lorebook/*.py"],
    "preset_file": ["_assets/preset/*.py", "_assets/regex_scripts.py"],
    "chat_file": ["_assets/chat.py"],
    "receipt": ["_render/prompt.py"],
    "pointer": ["_state/tree.py"],
    "date": ["_assets/dates.py"],
    "card": ["_assets/card/*.py", "_assets/lorebook/entry.py", "_state/initvar.py", "_render/scripts.py"],
    "lorebook": ["_assets/lorebook/*.py", "_lore/index.py"],
    "preset": ["_assets/preset/*.py", "_render/tavern.py"],
    "chat": ["_assets/chat.py", "_assets/dates.py", "_turn/chats.py"],
    "save": ["_turn/save*.py", "_memory/entry.py", "_memory/events.py", "_access.py", "_state/builder.py"],
    "macros": ["_lang/macros/*.py"],
    "reply": [
        "_lang/reply/*.py",
        "_state/*.py",
        "_memory/events.py",
        "_memory/notes.py",
        "_memory/replacing.py",
    ],
    "message": ["_memory/rules/*.py", "_memory/search/dates.py"],
    "ops": ["_state/*.py", "_access.py"],
    "path": ["_state/patches.py", "_state/tree.py", "_state/builder.py", "_state/projection.py"],
    "regex": ["_lang/regex/*.py"],
}


def sources(name: str) -> list[Path]:
    return sorted(file for pattern in _SOURCES[name] for file in (ROOT / "punchcard").glob(pattern))
