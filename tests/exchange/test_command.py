import json
import sys

import pytest

import punchcard
from punchcard.cli import main
from tests.cards.containers import encoded, png, v3
from tests.exchange.chats import CARD, chat, lines, reply, user

BOOK = {"entries": [{"keys": ["Tomas"], "content": "Tomas rows the ferry."}]}
PRESET = {
    "proxy_password": "hunter2",
    "prompts": [
        {"identifier": "main", "role": "system", "content": " Be {{char}}.\r\n{% raw %}\n"},
        {"identifier": "chatHistory", "marker": True},
    ],
    "prompt_order": [
        {
            "character_id": 100001,
            "order": [{"identifier": name, "enabled": True} for name in ("main", "chatHistory")],
        }
    ],
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "maren.png").write_bytes(
        png(chara=encoded(v3(alternate_greetings=["B"], character_book=BOOK)))
    )
    (tmp_path / "old.jsonl").write_bytes(chat(user("Hi."), reply("B", swipes=["A", "B"])))
    (tmp_path / "book.json").write_text(json.dumps(BOOK))

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["punchcard", *" ".join(arguments).split()])
        with pytest.raises(SystemExit) as exit:
            main()
        printed = capsys.readouterr()
        assert exit.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


def test_a_chat_moves_into_a_store_then_to_another_then_back_out(run, tmp_path):
    id = run("import old.jsonl --card maren.png --store a.db").strip()
    run("export", id, "--store a.db -o save.json")
    assert run("import save.json --store b.db --tenant ann").strip() == id
    run("export", id, "--store b.db --tenant ann -o new.jsonl")
    assert lines((tmp_path / "new.jsonl").read_bytes())[-1]["swipes"] == ["A", "B"]


def test_importing_a_card_or_a_book_reports_its_counts(run):
    assert "Maren: a card with 2 greetings and 1 lore entry" in run("import maren.png")
    assert "a lorebook with 1 entry" in run("import book.json")


def test_a_converted_preset_renders_the_same_and_holds_no_password(run, tmp_path, runtime):
    (tmp_path / "v1.2.json").write_text(json.dumps(PRESET))
    run("import v1.2.json -o mine")
    session = runtime.create_session(CARD)
    assert session.render(preset="mine/v1.2.yaml").messages == session.render(preset=PRESET).messages
    assert not any(b"hunter2" in file.read_bytes() for file in (tmp_path / "mine").iterdir())


def test_cards_and_books_are_exported_by_the_name_of_the_target(run, tmp_path):
    run("export maren.png -o copy.png")
    assert (tmp_path / "copy.png").read_bytes()[:33] == (tmp_path / "maren.png").read_bytes()[:33]
    assert (
        punchcard.load_card("copy.png").name == json.loads(run("export maren.png"))["data"]["name"] == "Maren"
    )
    for source in ("maren.png --as lorebook", "book.json"):
        assert json.loads(run("export", source))["entries"]["0"]["key"] == ["Tomas"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("import old.jsonl --store a.db", "--card"),
        ("import old.jsonl --card maren.png", "--store"),
        ("import gone.jsonl", "no such file"),
        ("export x --store a.db", "no such store"),
        ("export x -o x.jsonl", "--store"),
        ("export maren.png -o book.json", "--force"),
    ],
)
def test_a_mistake_is_one_line_and_touches_no_file(run, tmp_path, command, message):
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    [line] = run(command, status=1).splitlines()
    assert message in line
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
