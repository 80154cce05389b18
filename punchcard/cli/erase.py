"""``punchcard erase``."""

from typing import Annotated

from typer import Argument, Option, Typer, confirm

from .. import DEFAULT_TENANT, HOST
from .options import open_existing
from .upkeep import Store

erase = Typer(no_args_is_help=True, help="Erase for good: from every branch, the index and the file's bytes.")

Story = Annotated[str, Argument(help="The story's id.")]
Id = Annotated[str, Argument(metavar="ID")]
Tenant = Annotated[str, Option("--tenant", help="Whose it is.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask first.")]


@erase.command()
def message(
    store: Store,
    story: Story,
    turn: Annotated[int, Argument(help="The turn's id.")],
    tenant: Tenant = DEFAULT_TENANT,
    yes: Yes = False,
) -> None:
    """A message, with all that was derived from it."""
    with open_existing(store) as runtime:
        session = runtime.tenant(tenant).session(story)
        _ask(f"turn {session.turn(turn).id} of {story!r}", yes)
        session.erase(turn)
    print(f"erased turn {turn}")


@erase.command()
def memory(
    store: Store,
    id: Id,
    story: Annotated[str | None, Option("--story", help="Else it is one of the tenant's own.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    yes: Yes = False,
) -> None:
    """Every version of a memory entry."""
    with open_existing(store) as runtime:
        owner = runtime.tenant(tenant)
        memories = owner.memory if story is None else owner.session(story).memory
        _ask(id, yes)
        memories.forget(id, actor=HOST, erase=True)
    print(f"erased {id}")


@erase.command()
def event(store: Store, story: Story, id: Id, tenant: Tenant = DEFAULT_TENANT, yes: Yes = False) -> None:
    """An event."""
    with open_existing(store) as runtime:
        session = runtime.tenant(tenant).session(story)
        _ask(id, yes)
        session.events.forget(id, actor=HOST, erase=True)
    print(f"erased {id}")


@erase.command("story")
def whole_story(store: Store, story: Story, tenant: Tenant = DEFAULT_TENANT, yes: Yes = False) -> None:
    """A whole story."""
    with open_existing(store) as runtime:
        owner = runtime.tenant(tenant)
        _ask(f"the story {owner.session(story).id!r}", yes)
        owner.delete_session(story)
    print(f"erased the story {story!r}")


@erase.command("tenant")
def whole_tenant(store: Store, name: Annotated[str, Argument(help="The tenant.")], yes: Yes = False) -> None:
    """Every story, memory, variable and upload of a tenant. Its keys stay."""
    with open_existing(store) as runtime:
        owner = runtime.tenant(name)
        count = len(owner.sessions())
        _ask(f"the tenant {name!r} (stories: {count:,})", yes)
        owner.erase()
    print(f"erased the tenant {name!r} (stories: {count:,})")


def _ask(what: str, is_sure: bool) -> None:
    if not is_sure:
        confirm(f"Erase {what}? Nothing can bring it back.", abort=True, err=True)
