import json

import pytest

import punchcard

ANN = {"name": "Ann", "description": "A miller.", "tags": ["tall", "kind"], "extensions": {"pet": "cat"}}
BO = {"name": "Bo", "description": "A smith."}


def private(owner, value):
    return {"$value": value, "$meta": {"access": {"scope": "private", "owner": owner}}}


def op(name, path, *value, source=None):
    return (
        {"op": name, "path": path}
        | ({"value": value[0]} if value else {})
        | ({} if source is None else {"from": source})
    )


def shown(session, actor=punchcard.HOST):
    return session.punchcards(actor=actor).state.to_display()


def printed(session, expression):
    return json.loads(session.render_string("{{ " + expression + " | display | tojson }}"))


def reply(session, commands, speaker=None):
    return session.append("assistant", f"<UpdateVariable>\n{commands}\n</UpdateVariable>", speaker=speaker)


def codes(turn):
    return [rejection.code for rejection in turn.rejected]


def refusal(call, *arguments, **options):
    with pytest.raises(punchcard.StateError) as caught:
        call(*arguments, **options)
    return caught.value


def canonical(value):
    """Tells true from 1, as ``==`` does not, and ignores the order of keys."""
    if isinstance(value, dict):
        return {key: canonical(child) for key, child in value.items()}
    if isinstance(value, list):
        return tuple(map(canonical, value))
    return (bool, value) if isinstance(value, bool) else value
