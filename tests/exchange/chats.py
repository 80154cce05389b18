"""Writes chats as SillyTavern saves them."""

import json

CARD = {"name": "Maren", "description": "Keeps the lighthouse.", "first_mes": "Come in, {{user}}."}


def user(text, **fields):
    return {"name": "Tobin", "is_user": True, "mes": text, **fields}


def reply(text, **fields):
    return {"name": "Maren", "is_user": False, "mes": text, **fields}


def update(command):
    return f"Noted.<UpdateVariable>{command};</UpdateVariable>"


def chat(*messages, **metadata):
    header = {"chat_metadata": metadata, "user_name": "unused", "character_name": "unused"}
    return "\n".join(json.dumps(line, ensure_ascii=False) for line in (header, *messages)).encode()


def lines(exported):
    return [json.loads(line) for line in exported.split(b"\n")]


def texts(session):
    return [turn.text for turn in session.history()]


def state(session, at=None):
    return session.punchcards(at=at).state.to_display()
