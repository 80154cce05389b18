"""For load balancers and Prometheus."""

import asyncio
from dataclasses import dataclass

import anyio
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ... import Admin, StoreError
from ..calls import Reads
from ..wire import Json

router = APIRouter(tags=["operation"])

_PATIENCE_SECONDS = 3


class Probe:
    """Has a thread and a connection of its own. Requests that come while it asks share its answer."""

    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._asking: asyncio.Task[StoreError | None] | None = None

    async def check(self) -> None:
        if self._asking is None or self._asking.done():
            thread = anyio.to_thread.run_sync(
                self._ask, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
            )
            self._asking = asyncio.create_task(thread)
        asking = self._asking
        await asyncio.wait([asking], timeout=_PATIENCE_SECONDS)
        if not asking.done():
            raise StoreError(f"{self._admin.store_name}: no answer within {_PATIENCE_SECONDS} seconds")
        if failure := asking.result():
            raise failure

    def _ask(self) -> StoreError | None:
        try:
            self._admin.ping()
        except StoreError as failure:
            return failure
        return None


@dataclass
class Health:
    status: str


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", response_model=Health)
async def get_health(request: Request) -> Json:
    """A 503 while the store cannot be read. Needs no key."""
    await request.app.state.probe.check()
    return Json(Health("ok"))


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(caller: Reads) -> Response:
    caller.confirm()
    return Response(generate_latest(caller.metrics.registry), media_type=CONTENT_TYPE_LATEST)
