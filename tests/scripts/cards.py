"""Small scripted cards, and a turn of play."""

import json

IMPORT = "import { registerMvuSchema } from 'https://example.invalid/mvu_zod.js';\n"
MVU = "import 'https://example.invalid/MagVarUpdate/bundle.js';"


def card(*entries, name="Ann", initvar=None, scripts=(), **fields):
    """An entry is its text, or its fields. It is constant unless it has keys."""
    listed = [{"content": each} if isinstance(each, str) else each for each in entries]
    listed = [{"keys": [], "enabled": True, "constant": "keys" not in each, **each} for each in listed]
    if initvar is not None:
        listed.append({"keys": [], "comment": "[initvar]", "enabled": False, "content": initvar})
    helpers = [{"enabled": True, "name": f"s{index}", "content": each} for index, each in enumerate(scripts)]
    extensions = {"tavern_helper": {"scripts": helpers}} if helpers else {}
    return {"name": name, "character_book": {"entries": listed}, "extensions": extensions, **fields}


def schema(shape):
    return f"{IMPORT}export const Schema = z.object({shape});\n$(() => {{ registerMvuSchema(Schema); }});"


def patch(*ops):
    listed = [dict(zip(("op", "path", "value"), op, strict=False)) for op in ops]
    return f"Well.<UpdateVariable><JSONPatch>{json.dumps(listed)}</JSONPatch></UpdateVariable>"


def play(session, reply="Mm.", **options):
    session.append("user", "Go on.")
    return session.append("assistant", reply, prompt=session.render(**options))


def printed(session, **options):
    """What each script printed. None may have failed."""
    runs = session.render(**options).trace.scripts
    errors = [each.error for each in runs if each.error]
    assert not errors, errors
    return [each.printed for each in runs]


def state(session, **options):
    return session.punchcards(**options).state.to_display()
