"""The workbench: one page for preset authors, and the routes that only it needs."""

from fastapi import FastAPI

from . import dropped, page, preview, scenarios, stories, tree


def add_workbench(app: FastAPI) -> None:
    """These routes change with the page, so they are left out of the OpenAPI schema."""
    app.include_router(page.router, include_in_schema=False)
    for module in (dropped, preview, scenarios, stories, tree):
        app.include_router(module.router, prefix="/workbench", include_in_schema=False)
