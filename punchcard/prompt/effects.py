"""What a prompt does to the story once it is answered, and the receipt that carries it."""

import base64
import hashlib
import hmac
import zlib
from dataclasses import asdict, dataclass, field
from typing import Any

from ..errors import ConflictError
from ..store.codec import decode, encode

_SIGNATURE_BYTES = 16


@dataclass(frozen=True, slots=True)
class Effects:
    turn: int
    actor: str
    mode: str
    variables: dict[str, Any] = field(default_factory=dict)
    unset: list[str] = field(default_factory=list)
    global_variables: dict[str, Any] = field(default_factory=dict)
    global_unset: list[str] = field(default_factory=list)
    # None when the timers did not change.
    timers: Any = None
    # What was recalled, for the access log.
    accesses: list[Any] = field(default_factory=list)


def to_receipt(effects: Effects, key: str) -> str:
    """Rendering stores nothing, so the receipt holds the effects itself, signed with the session's key."""
    body = zlib.compress(encode(asdict(effects)))
    return base64.urlsafe_b64encode(_signature(body, key) + body).decode("ascii")


def from_receipt(receipt: str, key: str) -> Effects:
    try:
        raw = base64.urlsafe_b64decode(receipt)
    except ValueError:
        raw = b""
    signature, body = raw[:_SIGNATURE_BYTES], raw[_SIGNATURE_BYTES:]
    if not hmac.compare_digest(signature, _signature(body, key)):
        raise ConflictError("this is not the receipt of a prompt of this session")
    return Effects(**decode(zlib.decompress(body)))


def _signature(body: bytes, key: str) -> bytes:
    return hmac.digest(key.encode(), body, hashlib.sha256)[:_SIGNATURE_BYTES]
