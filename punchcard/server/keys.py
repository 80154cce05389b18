"""Whose API key a request has, at no thread hop of its own.

A key never changes its tenant, so the last verdict on it is enough to read a request by. The store is asked
again in the route's own thread, or else before the answer goes out, so a revoked key gets nothing.
"""

from collections.abc import Callable
from functools import partial
from hashlib import sha256

from cachebox import LRUCache
from starlette.concurrency import run_in_threadpool
from starlette.types import Message, Receive, Scope, Send

from .. import Admin
from .problems import HANDLED, Problem, to_problem

_VERDICTS_KEPT = 10_000
_UNKNOWN = ""


class Admission:
    """``scope["admission"]``. Call ``confirm``, in a thread, before anything is read or done."""

    def __init__(self, check: Callable[[], object] | None) -> None:
        self._check = check
        self.was_asked = check is None

    def confirm(self) -> None:
        if self._check is not None:
            self.was_asked = True
            self._check()
            self._check = None


class Keys:
    def __init__(self, admin: Admin, *, are_required: bool) -> None:
        self._admin, self._are_required = admin, are_required
        self._verdicts: LRUCache[bytes, str | None] = LRUCache(_VERDICTS_KEPT)

    async def admit(self, scope: Scope, authorization: str) -> str | None:
        """The key's tenant, or None while the store needs no key."""
        digest = sha256(authorization.encode()).digest()
        check = partial(self._check, authorization, digest)
        if (tenant := self._verdicts.get(digest, _UNKNOWN)) != _UNKNOWN:
            scope["admission"] = Admission(check)
            return tenant
        scope["admission"] = Admission(None)
        return await run_in_threadpool(check)

    def _check(self, authorization: str, digest: bytes) -> str | None:
        scheme, _, key = authorization.partition(" ")
        tenant = self._admin.tenant_of_key(key.strip()) if scheme.lower() == "bearer" else None
        if tenant is None and (self._are_required or self._admin.has_keys()):
            self._verdicts.pop(digest, None)
            detail = "send a valid API key, as Authorization: Bearer KEY"
            raise Problem(401, "key", detail, {"WWW-Authenticate": "Bearer"})
        self._verdicts[digest] = tenant
        return tenant


def confirming(scope: Scope, receive: Receive, send: Send) -> Send:
    """A ``send`` that puts a refusal in the place of any answer to a key that no longer holds."""
    is_refused = False

    async def sending(message: Message) -> None:
        nonlocal is_refused
        admission = scope.get("admission")
        if admission is not None and not admission.was_asked:
            try:
                await run_in_threadpool(admission.confirm)
            except HANDLED as error:
                is_refused = True
                await to_problem(error).response(scope["path"])(scope, receive, send)
        if not is_refused:
            await send(message)

    return sending
