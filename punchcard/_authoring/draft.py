"""A preset as an editor has it: a few unsaved files that lie over the library's."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from .._api.runtime import Runtime
from .._api.session import Session
from .._assets.files import decode_text, parse_document, read_bytes
from .._assets.library import Library
from .._assets.preset.model import Preset
from .._assets.preset.reader import DEFAULT_PRESET, read_preset
from .._state.nodes import Merged
from ..errors import AssetError, PunchcardError, TemplateError, UsageError
from .files import DOCUMENTS, Places
from .lint.findings import Finding, Spot
from .lint.presets import Subject
from .lint.texts import merge_foreign_macros

_PART = r'[^./\\:*?"<>|\x00-\x1f\ud800-\udfff][^/\\:*?"<>|\x00-\x1f\ud800-\udfff]{0,119}'
_NAME = re.compile(rf"(?:{_PART}/){{0,8}}{_PART}\.(?:ya?ml|json|j2|jinja2?|txt|md)", re.IGNORECASE)
_DEVICE = re.compile(r"(?:^|/)(?:con|prn|aux|nul|com\d|lpt\d) *[./]", re.IGNORECASE)
_LINE = re.compile(r"line (\d+)")


@dataclass(frozen=True)
class Fault:
    message: str
    file: str | None = None
    line: int | None = None


class PresetDraft:
    """``preset`` is one of ``files``, or else of the library. Use it in a ``with`` block.

    It is put on disk, so that it is read exactly as it will be once it is saved.
    """

    def __init__(self, runtime: Runtime, preset: str, files: Mapping[str, str]) -> None:
        self._preset, self._library = self.check_name(preset), runtime._engine.library
        self._given = {self.check_name(name): text for name, text in files.items()}
        self._folder = TemporaryDirectory(prefix="punchcard-")
        self._root = Path(self._folder.name)
        # The text of each file that has been found to take part, the preset's own first.
        self.files: dict[str, str] = {}
        # For a template that is written inside a preset: that preset's file.
        self._inline: dict[str, str] = {}
        # A template may be asked for without its suffix.
        self._file_names: dict[str, str] = {}
        # Where each preset of the chain is read, and the folders that the library's own were found in.
        self._presets: dict[str, Path] = {}
        self._homes: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._folder.cleanup()

    @staticmethod
    def choices(runtime: Runtime) -> list[str]:
        """The file names of the library's presets."""
        library = runtime._engine.library
        return [library.named("preset", name).name for name in library.names("preset")]

    @staticmethod
    def is_taken(runtime: Runtime, name: str) -> bool:
        """Whether a file of this name would hide one of the library's, on any file system."""
        names = runtime._engine.library.names("preset" if name.lower().endswith(DOCUMENTS) else "template")
        return Path(name).stem.casefold() in map(str.casefold, names)

    @staticmethod
    def check_name(name: str) -> str:
        """Refuses one that would lead out of the draft's folder."""
        if not _NAME.fullmatch(name) or _DEVICE.search(name):
            raise UsageError("should be the name of a preset or a template, such as parts/state.j2")
        return name

    def read(self) -> Preset:
        for name, text in self._given.items():
            self._write(name, text)
        self._read_chain(self._preset)
        # A preset that was copied here still finds what lies beside its original.
        library = Library([*self._homes, *self._library._roots], self._library.limits)
        preset = read_preset(self._root / self._preset, library)
        for name, text in preset.templates.items():
            if name not in self._inline:
                path = next(library.find("template", name, [self._root]))
                self._file_names[name] = name if name.endswith(path.suffix) else name + path.suffix
                self.files[self._file_names[name]] = text
        return preset

    def own_files(self) -> dict[str, str]:
        """What a folder must hold to give the same prompt anywhere: all that is not as Punchcard ships it."""
        shipped = Library((), self._library.limits)

        def is_shipped(name: str, text: str) -> bool:
            path = next(shipped.find("preset" if name in self._presets else "template", name), None)
            return name != self._preset and path is not None and self._text(path) == text

        return {name: text for name, text in self.files.items() if not is_shipped(name, text)}

    def lint(self, session: Session, *, at: int | None = None) -> list[Finding]:
        """The findings in its files, with the state of a story. What only a render shows is left out."""
        preset, timeline = self.read(), session._timeline
        for name, text in self.own_files().items():
            self._write(name, text)
        tree = timeline.snapshot(timeline.at(at)).data.tree
        spot = Spot(self._root / self._preset, Places(self._root / self._preset))
        found = [*spot.repairs(preset.warnings), *Subject(preset, spot).check([Merged(tree)] if tree else [])]
        names = sorted(self.files, key=len, reverse=True)

        def named(file: str) -> str:
            return next((name for name in names if Path(file).as_posix().endswith(f"/{name}")), self._preset)

        return [
            replace(each, file=named(each.file))
            for each in merge_foreign_macros(dict.fromkeys(found))
            if each.rule != "render"
        ]

    def locate(self, error: PunchcardError) -> Fault:
        if isinstance(error, TemplateError):
            return Fault(error.cause, *self.place(error.file, error.line))
        names = {str(path): name for name, path in self._presets.items()}
        if not isinstance(error, AssetError) or error.file not in names:
            return Fault(str(error).replace(f"{self._root}{os.sep}", ""))
        if line := _LINE.fullmatch(error.field):
            return Fault(error.cause, names[error.file], int(line[1]))
        number = Places(Path(error.file)).line(tuple(error.field.split(".")))
        return Fault(": ".join(filter(None, (error.field, error.cause))), names[error.file], number)

    def place(self, file: str, line: int | None) -> tuple[str, int | None]:
        """Where a template's line is in the editor."""
        if file not in self._inline:
            return self._file_names.get(file, file.removesuffix(" (source)")), line
        preset = self._inline[file]
        key = Places(self._presets[preset]).line(("templates", file))
        is_block = key is not None and "|" in self.files[preset].split("\n")[key - 1][-4:]
        return preset, key and key + (line if is_block and line else 0)

    def _read_chain(self, name: str) -> None:
        """A preset and those that it extends. The reader reports what is wrong with the chain."""
        original = next(self._library.find("preset", name, self._homes), None)
        is_shipped = original is not None and self._library.is_shipped(original)
        if original is not None and not is_shipped:
            self._homes.append(original.parent)
        path = self._root / name
        if not path.exists():
            original = original or self._library.named("preset", name)
            # The first is always in the folder, since its neighbours win over every other file.
            if is_shipped and name != self._preset:
                path = original
            else:
                self._write(name, self._text(original))
        self._presets[name], self.files[name] = path, self._text(path)
        data = parse_document(path, self._library.limits).data
        fields = data if isinstance(data, dict) else {}
        if isinstance(fields.get("templates"), dict):
            self._inline = dict.fromkeys(fields["templates"], name) | self._inline
        parents = fields.get("extends") or ([] if {"template", "source"} & set(fields) else DEFAULT_PRESET)
        for parent in map(str, parents[::-1] if isinstance(parents, list) else [parents]):
            found = next(self._library.find("preset", parent, [self._root, *self._homes]), None)
            file = found and Path(parent).with_name(found.name).as_posix()
            if file and file not in self._presets:
                self._read_chain(file)

    def _text(self, path: Path) -> str:
        return decode_text(read_bytes(path, self._library.limits), path.name)[0]

    def _write(self, name: str, text: str) -> None:
        try:
            (self._root / name).parent.mkdir(parents=True, exist_ok=True)
            (self._root / name).write_bytes(text.encode("utf-8", "replace"))
        except OSError as error:
            raise UsageError(f"{name}: cannot be written: {error.strerror}") from None
