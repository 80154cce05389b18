"""``punchcard serve`` and ``punchcard keys``."""

import os
import sys
import threading
import webbrowser
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from .. import DEFAULT_TENANT
from .. import open as open_runtime
from ..errors import NotFoundError, UsageError
from ..limits import DEFAULT_CACHE_BYTES, DEFAULT_LIMITS, MB
from .options import (
    LlmKeyEnv,
    LlmMaxTokens,
    LlmModel,
    LlmTimeout,
    LlmUrl,
    Reasoning,
    ScriptImports,
    imports_named,
    llm_named,
    model_named,
    open_existing,
)

_STORE = "A SQLite file or a PostgreSQL URL."
KeyStore = Annotated[str, Option("--store", envvar="PUNCHCARD_STORE", help=_STORE)]

keys = Typer(no_args_is_help=True, help="Make, list and revoke the server's API keys.")


def serve(
    store: Annotated[
        str | None, Option(envvar="PUNCHCARD_STORE", help=f"{_STORE} Else nothing outlives the server.")
    ] = None,
    host: Annotated[str, Option(help="Any address but loopback needs API keys.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8420,
    workers: Annotated[int, Option(min=1, help="Processes that serve: one for each core.")] = 1,
    paths: Annotated[list[Path] | None, Option("--path", help="A folder of assets for every tenant.")] = None,
    upstream: Annotated[
        str | None,
        Option(envvar="PUNCHCARD_UPSTREAM", help="The proxy's base URL. Its key is PUNCHCARD_UPSTREAM_KEY."),
    ] = None,
    upstream_model: Annotated[
        str, Option(envvar="PUNCHCARD_UPSTREAM_MODEL", help="The model that the proxy asks for.")
    ] = "",
    upstream_timeout: Annotated[
        float, Option(min=0.001, help="The model's longest silence, in seconds.")
    ] = 300,
    upstream_reasoning: Reasoning = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_key_env: LlmKeyEnv = None,
    llm_timeout: LlmTimeout = 60,
    llm_max_tokens: LlmMaxTokens = 8192,
    tokenizer: Annotated[str | None, Option(help="A Hugging Face name or a tokenizer.json.")] = None,
    embedder: Annotated[str, Option(help="A sentence-transformers model, auto, or none.")] = "auto",
    rate: Annotated[
        float | None, Option(min=0, help="Requests a second for each tenant: 200 with keys; 0 is no limit.")
    ] = None,
    max_body: Annotated[int, Option(min=1, help="In MB.")] = DEFAULT_LIMITS.request_bytes // MB,
    origins: Annotated[list[str] | None, Option("--allow-origin", help="A site that may call.")] = None,
    grace: Annotated[int, Option(min=0, help="Seconds that open requests get at a stop.")] = 30,
    scripts: Annotated[bool, Option(help="Run cards' EJS, schemas and hooks.")] = True,
    script_imports: ScriptImports = None,
    cache: Annotated[int, Option(min=1, help="Megabytes for each worker's caches.")] = DEFAULT_CACHE_BYTES
    // MB,
    open_: Annotated[bool, Option("--open", help="Open the workbench in a browser.")] = False,
) -> None:
    """Serve the REST API, the OpenAI-compatible proxy and the workbench."""
    try:
        from ..server import Settings, Upstream, create_app, open_app
        from ..server.running import listen, run
        from ..server.settings import is_loopback
        from ..server.workers import run_workers
    except ModuleNotFoundError as error:
        raise UsageError.missing_extra("server", "punchcard serve") from error

    def ready(url: str) -> None:
        print(url, flush=True)
        if open_:
            # A browser in the terminal would not return until it had its page.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    key = os.environ.get("PUNCHCARD_UPSTREAM_KEY", "").strip()
    target = (
        None
        if upstream is None
        else Upstream(upstream, upstream_model, key, upstream_timeout, upstream_reasoning)
    )
    if workers > 1 and store in (None, ":memory:", "sqlite://"):
        raise UsageError("workers cannot share a store in memory: give --store")
    options: dict[str, Any] = {
        "paths": paths or (),
        "tokenizer": tokenizer,
        "llm": llm_named(llm_url, llm_model, llm_key_env, llm_timeout, llm_max_tokens),
        "embedder": model_named(embedder),
        "limits": {"request_bytes": max_body * MB},
        "scripts": scripts,
        "cache_bytes": cache * MB,
        "script_imports": imports_named(script_imports),
    }
    with open_runtime(store, **options) as runtime:
        has_keys = runtime.admin.has_keys()
        if not has_keys and not is_loopback(host):
            raise UsageError(f"to listen on {host!r}, first make a key: punchcard keys add --store STORE")
        if has_keys and open_:
            raise UsageError("the workbench is served only from a store with no API keys: leave out --store")
        settings = Settings(
            require_keys=has_keys,
            rate=rate,
            origins=tuple(origin.rstrip("/") for origin in origins or ()),
            upstream=target,
            workbench=not has_keys,
        )
        with listen(host, port) as listener:
            if workers == 1:
                return run(create_app(runtime, settings), listener, grace=grace, ready=ready)
            runtime.close()
            make_app, name = partial(open_app, store, settings, **options), runtime.admin.store_name
            run_workers(make_app, listener, count=workers, store=name, grace=grace, ready=ready)


@keys.command("add")
def add_key(
    store: KeyStore, tenant: Annotated[str, Argument(help="Whose data it reaches.")] = DEFAULT_TENANT
) -> None:
    """Print a new key. From then on, every server on the store asks for one."""
    with open_runtime(store, embedder=None) as runtime:
        print(runtime.admin.add_key(tenant))
    print("only its hash is stored, so it cannot be shown again", file=sys.stderr)


@keys.command("list")
def list_keys(store: KeyStore) -> None:
    """Print each key's id, date, standing and tenant."""
    with open_existing(store) as runtime:
        for row in runtime.admin.list_keys():
            day = datetime.fromtimestamp(row.created, UTC).date()
            print(f"{row.id}  {day}  {'revoked' if row.revoked else 'active':7}  {row.tenant}")


@keys.command("revoke")
def revoke_key(store: KeyStore, id: Annotated[str, Argument(help="The key's id, or the key.")]) -> None:
    """Refuse a key from the next request on. Its tenant's data stays."""
    with open_existing(store) as runtime:
        if not runtime.admin.revoke_key(id):
            raise NotFoundError("no active key has that id; 'punchcard keys list' shows them")
