"""The workbench: one page for preset authors, and the routes that only it needs."""

import secrets
from functools import cache
from pathlib import Path

from fastapi import APIRouter, FastAPI, Response

from ...errors import NotFoundError
from . import cast, display, drafts, files, memory, play, preview, scenario, stories, tree

router = APIRouter()

_FOLDER = Path(__file__).parent / "static"
# Windows may know .js as plain text, which a browser refuses to run as a module.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "frame-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, no string can be parsed as HTML.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/")
def workbench_page() -> Response:
    return workbench_file("index.html")


@router.get("/static/{name:path}")
def workbench_file(name: str) -> Response:
    path = _files().get(name)
    if path is None:
        raise NotFoundError("the workbench has no such file")
    return Response(path.read_bytes(), headers=_HEADERS, media_type=_TYPES[path.suffix])


@cache
def _files() -> dict[str, Path]:
    paths = (path for path in _FOLDER.rglob("*") if path.suffix in _TYPES)
    return {path.relative_to(_FOLDER).as_posix(): path for path in paths}


def add_workbench(app: FastAPI) -> None:
    """These routes change with the page, so they are left out of the OpenAPI schema."""
    app.state.workbench_run = secrets.token_hex(8)
    app.include_router(router, include_in_schema=False)
    for module in (cast, display, drafts, files, memory, play, preview, scenario, stories, tree):
        app.include_router(module.router, prefix="/workbench", include_in_schema=False)
