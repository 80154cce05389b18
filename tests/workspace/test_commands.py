import io
import json
import sys

import pytest

from punchcard.cli import main
from tests.lifecycle.server import completion, scripted


@pytest.fixture
def cli(desk, monkeypatch, capsys):
    """The command line in this process. It gives what was printed, or the error if ``fails``."""

    def run(*arguments, fails=False, start=("memory", "--workspace", desk.root, "--embedder", "none")):
        monkeypatch.setattr(sys, "argv", ["punchcard", *map(str, (*start, *arguments))])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert bool(ended.value.code) == fails, printed.err
        return printed.err if fails else json.loads(printed.out) if "--json" in arguments else printed.out

    return run


def test_search_prints_the_result_of_memory_search(cli):
    place = cli("add", "Mara lives in Oslo.", "--json")
    cli("add", "The ferry leaves at dawn.")
    (result,) = cli("search", "Where does Mara live?", "--json")["results"]
    assert 0.35 < result.pop("score") < 1
    assert result == {**place, "snippet": "Mara lives in Oslo.", "source": "memory"}
    assert f"{place['path']}:3  Mara lives in Oslo." in cli("search", "oslo")
    assert cli("search", "Mara", "--min-score", 0.99, "--json") == {"results": []}


def test_show_lists_notes_and_prints_one_note_or_file(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("Mara lives in Oslo.".encode("utf-16"))))
    path = cli("add", "-", "--json")["path"]
    cli("add", "Mara lives in Bergen.", "--tag", "Home", "--importance", 0.8)
    assert "superseded by: Mara lives in Bergen." in cli("consolidate")
    assert "Oslo" not in cli("show") and "(superseded) Mara lives in Oslo." in cli("show", "--all")
    (note,) = cli("show", "--all", "--tag", "home", "--json")["notes"]
    assert "importance: 0.8\n" in cli("show", note["id"])
    assert cli("show", path, "--from", 3, "--lines", 1) == "- Mara lives in Oslo.\n"


def test_graph_follows_relations_and_aliases(cli):
    for text in ("Mara is also called Wren.", "Mara trusts Tomas.", "Tomas lives in Oslo."):
        cli("add", text)
    assert "Oslo (place)" in cli("graph") and "Mara trusts Tomas" in cli("graph")
    near, far = ({n["text"] for n in cli("graph", "wren", "--hops", h, "--json")["notes"]} for h in (1, 2))
    assert far - near == {"Tomas lives in Oslo."}


def test_the_cap_on_the_models_reply_is_a_flag(cli):
    cli("add", "Standup happens every morning at nine sharp.")
    with scripted(lambda request: completion({"facts": []})) as server:
        cli("consolidate", "--llm-url", server.llm["url"], "--llm-model", "any", "--llm-max-tokens", "321")
    assert {request["max_tokens"] for request in server.requests} == {321}


def test_consolidate_asks_the_model_where_the_rules_are_unsure(cli):
    cli("add", "Standup happens every morning at nine sharp.")
    cli("add", "Standup happens every morning at ten sharp.")
    with scripted(lambda request: completion({"verdict": "contradicts"})) as server:
        report = cli("consolidate", "--llm-url", server.llm["url"], "--llm-model", "any", "--json")
    assert report["counts"]["conflict"] == 1
    assert "nine" not in cli("show")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["show", "memory/absent.md"], "no such file"),
        (["show", "memory-0123"], "no note with the id"),
        (["show", "../other.md"], "not a memory file"),
        (["graph", "Nobody"], "no entity named"),
        (["add", "Soon.", "--expires", "17/05/31"], "such as 2031-05-17"),
        (["consolidate", "--llm-model", "any"], "--llm-url"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, cause):
    error = cli(*arguments, fails=True)
    assert cause in error and error.count("\n") == 1


def test_a_mistyped_workspace_is_not_created_by_a_search(cli, tmp_path):
    assert "no such folder" in cli(
        "search", "a", start=("memory", "--workspace", tmp_path / "typo"), fails=True
    )
    assert not (tmp_path / "typo").exists()


def test_the_server_says_which_extra_it_needs(cli, desk, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "pip install '.[mcp]'" in cli(start=("mcp", "--workspace", desk.root), fails=True)


def test_the_default_embedder_finds_a_note_that_shares_no_word_with_the_query(cli, desk):
    desk.write("MEMORY.md", "- The puppy needs a walk.\n- Invoices are due on Friday.\n- The roof leaks.\n")
    assert cli("search", "dog exercise", "--json") == {"results": []}
    results = cli("search", "dog exercise", "--embedder", "auto", "--json")["results"]
    assert results[0]["snippet"] == "The puppy needs a walk."
