"""A message as its card draws it: the one place where a story's text is HTML, in a powerless frame."""

import html
import re

from fastapi import APIRouter, Response

from ..calls import Reads, SessionId

router = APIRouter()

_POLICY = (
    "sandbox",
    "default-src 'none'",
    "style-src 'unsafe-inline'",
    "img-src data:",
    "font-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'self'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Cache-Control": "no-store",
}
# For these a browser opens a connection ahead of any request, which no policy stops. A tag's name cannot
# be escaped, so renaming it is enough.
_CONNECTING = re.compile(
    r"<(/?)(a|area|base|embed|fencedframe|form|i?frame|link|meta|object|portal)(?![^\s/>])", re.IGNORECASE
)
# Cards put a page in a code block, for Tavern Helper to draw.
_FENCE = re.compile(r"```(?:html)?[ \t\r]*$", re.MULTILINE)
_START = """<!doctype html><meta charset="utf-8"><style>
:root { color-scheme: light dark }
body { margin: 12px; font: 13px/1.5 system-ui, sans-serif; white-space: pre-line; overflow-wrap: anywhere }
body > * { white-space: normal }
x-a { text-decoration: underline }
</style><body>"""


@router.get("/sessions/{session}/display")
def display_turn(caller: Reads, id: SessionId, at: int) -> Response:
    session = caller.runtime.session(id)
    turn = session.turn(at)
    text = session.tree.describe(at) if turn.role is None else session.display(at)
    is_cards = turn.role == "assistant" or (turn.role is not None and text != turn.display_text)
    body = _CONNECTING.sub(r"<\1x-\2", _FENCE.sub("", text)) if is_cards else html.escape(text)
    return Response((_START + body).encode("utf-8", "replace"), headers=_HEADERS, media_type="text/html")
