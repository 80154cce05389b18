"""The preset in the editor, as the page sends it: its lint, and its download."""

import io
import zipfile
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Response
from pydantic import AfterValidator, Field

from ... import Preset, PresetDraft, Prompt, Runtime, Session
from ...errors import PunchcardError, UsageError
from ..calls import Body, Reads, SessionId, to_actor
from ..wire import Json, to_json

router = APIRouter()

_MOST_FILES = 500
FileName = Annotated[str, AfterValidator(PresetDraft.check_name)]


class Draft(Body):
    """``preset`` is one of ``files``, or else of the library. ``budget`` and ``switch`` lie over it."""

    preset: FileName
    files: dict[FileName, str] = Field(default={}, max_length=_MOST_FILES)
    budget: int | None = Field(default=None, gt=0, lt=2**31)
    switch: dict[str, bool] = Field(default={})

    @property
    def overrides(self) -> dict[str, Any]:
        """As keywords of ``render``, and as keys of a preset."""
        given = {"budget": self.budget, "options": {"switch": self.switch} if self.switch else None}
        return {key: value for key, value in given.items() if value}

    def open(self, runtime: Runtime) -> PresetDraft:
        return PresetDraft(runtime, self.preset, self.files)

    def read(self, runtime: Runtime) -> Preset:
        with self.open(runtime) as folder:
            try:
                return folder.read()
            except PunchcardError as error:
                raise UsageError(f"mend the preset first: {folder.locate(error).message}") from None


class View(Body):
    """What the page is looking at."""

    draft: Draft
    at: int
    actor: str | None = None
    mode: Literal["normal", "continue", "impersonate"] = "normal"

    def render(self, session: Session, preset: Preset) -> Prompt:
        return session.render(
            actor=to_actor(self.actor), preset=preset, at=self.at, mode=self.mode, **self.draft.overrides
        )


@router.post("/sessions/{session}/lint")
def lint_draft(caller: Reads, id: SessionId, body: View) -> Json:
    """A preset that cannot be read has no findings: the preview has its fault."""
    session = caller.runtime.session(id)
    with body.draft.open(caller.runtime) as folder, suppress(PunchcardError):
        return Json(folder.lint(session, at=body.at))
    return Json([])


@router.post("/archive")
def archive_draft(caller: Reads, body: Draft) -> Response:
    """The preset alone, or a zip, as a browser saves one file at a time. A broken one is packed too."""
    with body.open(caller.runtime) as folder:
        with suppress(PunchcardError):
            folder.read()
        templates = {name: text for name, text in body.files.items() if not is_preset(name)}
        files = {**templates, **folder.own_files()}
    if body.overrides:
        shown = {"extends": body.preset, **body.overrides}
        files[f"{PurePosixPath(body.preset).stem} as shown.json"] = to_json(shown).decode()
    if len(files) == 1:
        return Response(files[body.preset].encode("utf-8", "replace"), media_type="text/plain")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text.encode("utf-8", "replace"))
    return Response(content.getvalue(), media_type="application/zip")


def is_preset(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml", ".json"))
