"""Puts the routes, the guard and the observer together."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from fastapi import FastAPI
from starlette.concurrency import run_in_threadpool
from starlette.middleware.cors import CORSMiddleware

from .. import Admin, ModelClient, Runtime
from .. import open as open_runtime
from ..errors import StoreError, UsageError
from . import problems, proxy
from .calls import Queues
from .guard import Guard
from .routes import ROUTERS
from .routes.health import Probe
from .settings import Settings, Upstream
from .telemetry import Metrics, Observer

_EXPIRY_SECONDS = 60


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["schemas"]["Problem"] = problems.SCHEMA
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}, {}]
        return schema


def create_app(runtime: Runtime, settings: Settings | None = None) -> FastAPI:
    """An ASGI app for every tenant of the runtime's store. The caller closes the runtime."""
    settings = settings or Settings()
    app = _Api(
        title="Punchcard",
        version="1",
        # Both pages would load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=problems.RESPONSES,
        exception_handlers=dict.fromkeys(problems.HANDLED, problems.answer_error),
        generate_unique_id_function=lambda route: route.name,
        lifespan=_lifespan,
    )
    app.state.admin, app.state.settings, app.state.metrics = runtime.admin, settings, Metrics()
    app.state.queues, app.state.probe, app.state.own_runtime = Queues(), Probe(runtime.admin), None
    for router in (*ROUTERS, proxy.router):
        app.include_router(router)
    if settings.workbench:
        from .workbench import add_workbench

        add_workbench(app)
    app.add_middleware(Guard, runtime=runtime, settings=settings)
    if settings.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    app.add_middleware(Observer, metrics=app.state.metrics)
    return app


def open_app(
    store: str | os.PathLike[str] | None = None, settings: Settings | None = None, **options: Any
) -> FastAPI:
    """A factory for any ASGI server: an app with a runtime of its own, opened with ``options``.

    By default the store and the upstream are those that the environment names, and keys are required.
    """
    store = store or os.environ.get("PUNCHCARD_STORE")
    if not store:
        raise UsageError("name the store in PUNCHCARD_STORE")
    if settings is None:
        url, model, key = (os.environ.get(f"PUNCHCARD_UPSTREAM{end}", "") for end in ("", "_MODEL", "_KEY"))
        settings = Settings(require_keys=True, upstream=Upstream(url, model, key.strip()) if url else None)
    runtime = open_runtime(store, **options)
    app = create_app(runtime, settings)
    app.state.own_runtime = runtime
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    expiry = asyncio.create_task(_expire_idempotency_keys(app.state.admin))
    upstream = app.state.settings.upstream
    model = app.state.model = upstream and ModelClient(
        upstream.url, upstream.model, key=upstream.key, timeout=upstream.timeout
    )
    try:
        yield
    finally:
        expiry.cancel()
        if model:
            await model.aclose()
        if app.state.own_runtime:
            await run_in_threadpool(app.state.own_runtime.close)


async def _expire_idempotency_keys(admin: Admin) -> None:
    while True:
        with suppress(StoreError):
            await run_in_threadpool(admin.expire_idempotency_keys)
        await asyncio.sleep(_EXPIRY_SECONDS)
