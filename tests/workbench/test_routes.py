import base64
import json
import re
from pathlib import Path

import pytest

import punchcard
from tests.real import test_sillytavern
from tests.server.serving import serving

RPG = {"preset": "rpg.yaml"}
WISH = {"name": "A case", "same": ["lore", "state", "sections"], "contains": [], "not_contains": []}


@pytest.fixture(scope="module")
def runtime():
    with punchcard.open(embedder=None) as runtime:
        yield runtime


@pytest.fixture(scope="module")
def client(runtime):
    with serving(runtime, workbench=True) as client:
        yield client


@pytest.fixture(scope="module")
def example(client):
    return client.post("/workbench/sessions").json()["id"]


def drop(client, story, content, name="file"):
    """What became of the file, with the ``story`` that it gave."""
    upload = {"name": name, "content": base64.b64encode(content).decode()}
    opened = client.post(f"/workbench/sessions/{story}/files", json={"tip": 0, "files": [upload]}).json()
    return {**opened["files"][0], "story": opened["story"]}


def at_head(client, story, route, draft=RPG, **more):
    tip = client.get(f"/workbench/sessions/{story}").json()["tip"]
    return client.post(f"/workbench/sessions/{story}/{route}", json={"draft": draft, "at": tip, **more})


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("name: Ann\ndescription: '{% if x %}A miller{% endif %}'", "card"),
        ('{"name": "Ann", "description": "She says \\"mes\\": a lot."}', "card"),
        ('[{"keys": ["rye"], "content": "Dear."}]', "lorebook"),
        ('{"name": "Ann", "mes": "Hello."}', "chat"),
        ('{"user_name": "Bo", "character_name": "Ann"}\n', "chat"),
        ("budget: 100", "preset"),
        ("extends: rpg\noptions: [unclosed", "preset"),
        ('{"prompts": [{"identifier": "main", "content": "Act."}]}', "preset"),
        ('{% message "user" %}{{ {"a": 1} }}{% endmessage %}', "template"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_is_recognised_by_its_content(client, example, content, kind, encoding):
    assert drop(client, example, content.encode(encoding), "misnamed.png")["kind"] == kind


@pytest.mark.parametrize("content", [b"", b"\0\1\2", b"Just a note.", b"[1, 2]", b"\x89PNG\r\n\x1a\n"])
def test_a_file_of_no_kind_is_refused_by_name(client, example, content):
    opened = drop(client, example, content, "odd.bin")
    assert opened["error"].startswith("odd.bin: ") and opened["story"] is None


def test_every_sample_opens_as_its_kind_and_gives_a_scenario_that_passes(client, shared):
    manifest = json.loads((shared / "samples/manifest.json").read_text())
    kinds = {"card": "card", "lore": "lorebook", "chat": "chat", "preset": "preset"}
    for file in (row["file"] for row in manifest if row["file"].partition("_")[0] in kinds):
        example = client.post("/workbench/sessions").json()["id"]
        opened = drop(client, example, (shared / "samples" / file).read_bytes())
        assert opened.get("kind") == kinds[file.partition("_")[0]], (file, opened)
        draft = {"preset": next(iter(opened["files"])), "files": opened["files"]} if opened["files"] else RPG
        story = opened["story"]["id"] if opened["story"] else example
        saved = at_head(client, story, "scenario", draft, **WISH).json()
        assert saved.get("failures") == [], (file, saved)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("extends: rpg\nbudget: -1", 2, "budget: should be greater than 0"),
        ("extends: rpg\nlore:\n  depth: deep", 3, "lore.depth"),
        ("name: a\n\n  b: c", 3, "not valid YAML"),
        ("name: a\nextends: nothing", 2, "no preset is named"),
        ("name: a\ntemplate: nothing.j2", 2, "no template is named"),
        ("name: a\nsource: |\n  one\n  {{ 1 + }}", 4, "unexpected"),
        ("template: a.j2\ntemplates:\n  a.j2: |\n    one\n    {{ 1 + }}", 5, "unexpected"),
    ],
)
def test_a_fault_in_a_preset_has_its_line(client, example, text, line, cause):
    fault = at_head(client, example, "preview", {"preset": "a.yaml", "files": {"a.yaml": text}}).json()[
        "fault"
    ]
    assert (fault["file"], fault["line"]) == ("a.yaml", line)
    assert cause in fault["message"]


@pytest.mark.parametrize(
    "name", ["../a.j2", "/a.j2", "a/../../b.j2", "a\\b.j2", "C:a.j2", "a.py", "nul.j2", ""]
)
def test_a_draft_names_no_file_outside_itself(client, example, name):
    assert at_head(client, example, "preview", {**RPG, "files": {name: ""}}).status_code == 422
    assert at_head(client, example, "preview", {"preset": name}).status_code == 422


def test_a_copy_and_a_scenario_keep_what_a_story_began_with(client, runtime):
    session = runtime.create_session(
        {"name": "Ann", "scenario": "Noon."},
        state={"gold": [3, "Coins"], "bag": {"$value": ["rope", "lamp"]}, "a.b": {"c d": 1}},
        patches={"character.scenario": "Dawn."},
        variables={"mood": "calm"},
        note="Be brief.",
    )
    session.append("assistant", "Paid.<UpdateVariable>_.add('gold', 1);</UpdateVariable>")
    swaps = [{"kind": "lorebook", "source": "saltmere"}]
    asked = {"tip": session.head.id, "swaps": swaps, "title": "A copy", "chat": True}
    story = client.post(f"/workbench/sessions/{session.id}/copy", json=asked).json()["story"]
    session.configure(lorebooks=["saltmere"])
    copy = runtime.session(story["id"])
    assert copy.render().messages == session.render().messages
    assert copy.render_string("{{ vars.mood }}") == "calm"
    saved = at_head(client, copy.id, "scenario", **WISH).json()
    assert (saved["failures"], saved["differing"]) == ([], [])


def test_a_save_opens_beside_its_original(client, runtime, example):
    opened = drop(client, example, runtime.session(example).export_save())
    assert opened["story"]["id"] != example
    assert opened["story"]["cards"] == ["Maren", "Osric"]


def test_only_the_pages_own_files_are_served_and_all_under_the_policy(client):
    folder = Path(punchcard.__file__).parent / "server/workbench/static"
    for path in filter(Path.is_file, folder.rglob("*")):
        answer = client.get(f"/static/{path.relative_to(folder).as_posix()}")
        assert answer.content == path.read_bytes()
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        assert not re.search(r"unsafe|https?:|\*", answer.headers["content-security-policy"])
    assert client.get("/static/..%2Fpage.py").status_code == 404


@test_sillytavern.pytestmark
@pytest.mark.parametrize("kind", ["presets/instruct", "presets/context", "themes"])
def test_each_of_sillytaverns_own_templates_gives_a_prompt_and_each_theme_is_refused(client, example, kind):
    paths = list(Path(test_sillytavern.INSTALL, "node_modules/sillytavern/default/content", kind).iterdir())
    assert paths
    for path in paths:
        opened = drop(client, example, path.read_bytes(), path.name)
        assert opened["story"] is None
        if kind == "themes":
            assert opened["error"].startswith(f"{path.name}: is a SillyTavern theme")
            continue
        draft = {"preset": next(iter(opened["files"])), "files": opened["files"]}
        preview = at_head(client, example, "preview", draft).json()
        assert preview["prompt"] and preview["has_layout"] == kind.endswith("instruct"), (path, preview)
