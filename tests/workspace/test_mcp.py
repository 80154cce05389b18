import asyncio
import json
import subprocess
import sys

import mcp
import pytest


def command(root):
    return [sys.executable, "-m", "punchcard", "mcp", "--workspace", str(root), "--embedder", "none"]


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        return result.content[0].text
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


@pytest.fixture
def ask(desk):
    from punchcard.workspace.tools import build_server

    async def once(tool, arguments):
        async with mcp.Client(build_server(desk)) as client:
            return await call(client, tool, **arguments)

    return lambda tool, **arguments: asyncio.run(once(tool, arguments))


def test_the_sdks_client_calls_every_tool_over_stdio(tmp_path):
    python, *arguments = command(tmp_path / "new")

    async def converse():
        async with mcp.Client(mcp.StdioServerParameters(command=python, args=arguments)) as client:
            schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
            assert {name: (list(each["properties"]), each["required"]) for name, each in schemas.items()} == {
                "memory_search": (["query", "maxResults", "minScore"], ["query"]),
                "memory_get": (["path", "from", "lines"], ["path"]),
                "memory_write": (["text", "type", "tags", "importance", "expiresAt"], ["text"]),
            }
            place = await call(client, "memory_write", text="Mara lives in Oslo.", type="fact")
            (result,) = (await call(client, "memory_search", query="Where does Mara live?"))["results"]
            assert 0.35 < result.pop("score") < 1
            assert result == {**place, "snippet": "Mara lives in Oslo.", "source": "memory"}
            lines = {"from": place["startLine"], "lines": 1}
            excerpt = await call(client, "memory_get", path=place["path"], **lines)
            assert excerpt["path"] == place["path"] and excerpt["text"].startswith("- Mara lives in Oslo.")
            (tmp_path / "new/MEMORY.md").write_text("The ferry leaves at dawn.")
            assert (await call(client, "memory_search", query="ferry"))["results"][0]["path"] == "MEMORY.md"
            notes = (call(client, "memory_write", text=f"Crate {number}.") for number in range(5))
            assert len({each["startLine"] for each in await asyncio.gather(*notes)}) == 5

    asyncio.run(converse())


def test_standard_output_carries_only_the_protocol(desk):
    desk.write("MEMORY.md", "渡船每天黎明从东边的码头出发。", "gbk")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "memory_search", "arguments": {"query": "渡船"}},
        },
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command(desk.root), encoding="utf-8", **pipes) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            reply = json.loads(server.stdout.readline()) if "id" in message else None
        rest, warnings = server.communicate(timeout=300)
    assert reply["result"]["structuredContent"]["results"][0]["path"] == "MEMORY.md"
    assert (rest, server.returncode) == ("", 0)
    assert "not UTF-8" in warnings


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({}, "one\ntwo\nthree\n"),
        ({"from": 2}, "two\nthree"),
        ({"lines": 2}, "one\ntwo"),
        ({"from": 2.0, "lines": 1.5}, "two"),
        ({"from": -3, "lines": 0}, "one"),
        ({"from": 3, "lines": 1e30}, "three"),
        ({"from": 9}, ""),
    ],
)
def test_memory_get_takes_lines_as_openclaw_does(desk, ask, arguments, text):
    desk.write("memory/a/b.md", "one\r\ntwo\r\nthree\r\n", "utf-16")
    assert ask("memory_get", path="./memory/a/b.md", **arguments) == {"text": text, "path": "memory/a/b.md"}


def test_a_file_that_is_not_there_yet_is_empty(ask):
    assert ask("memory_get", path="memory/2031-05-18.md") == {"text": "", "path": "memory/2031-05-18.md"}


def test_memory_search_gives_six_results_and_drops_weak_ones_unless_told_otherwise(desk, ask):
    desk.write(
        "MEMORY.md", "".join(f"- Crate {number} is dry.\n" for number in range(20)) + "- A crate of figs."
    )

    def scores(query, **options):
        return [each["score"] for each in ask("memory_search", query=query, **options)["results"]]

    assert (len(scores("crate")), len(scores("crate", maxResults=9)), scores(" ")) == (6, 9, [])
    assert len(scores("crate of figs")) == 1
    everything = scores("crate of figs", minScore=0, maxResults=100)
    assert len(everything) == 21 and everything == sorted(everything, reverse=True)
    assert 0 < everything[-1] < 0.35 < everything[0] < 1


def test_a_refusal_tells_the_agent_why(ask):
    assert "not a memory file" in ask("memory_get", path="../secret.md")
    assert "from 0 to 1" in ask("memory_write", text="A note.", importance=5)
    assert "1 result or more" in ask("memory_search", query="a", maxResults=0)
