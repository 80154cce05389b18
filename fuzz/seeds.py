"""Valid inputs to start from, and the words that each parser knows."""

import ast
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Any

import punchcard
from tests.cards.containers import charx, encoded, picture, png, v3
from tests.cards.test_other_files import ARCHIVE, packed
from tests.exchange import chats

from .harnesses import CARD, CHAT, STATE
from .parsers import signed
from .sources import ROOT, sources

# What a parser knows only inside a regex.
_TOKENS = {
    "stream": [
        *(
            "<think>",
            "</think>",
            "[THINK]",
            "[/THINK]",
            "<Analysis>",
            "</analysis >",
            "<<",
            ">>",
            "Bo:",
            "**",
        ),
        *("<UpdateVariable>", "</UpdateVariable>", "<JSONPatch>", "</JSONPatch>", "<initvar>", "</initvar>"),
        *('<Event type="x">', "</Event>", "<event/>", "<Remember>", "</Remember>", "```json\n", "\n```\n"),
        *("<|channel|>analysis<|message|>", "<|end|>", "<|channel|>final<|message|>", "<|start|>assistant"),
        *("_.set('a', ", "_.add('gold', 1);", ");", "// why", "/*", "*/", "<StatusPlaceHolderImpl/>"),
    ],
    "literal": [
        "Math.max(",
        "Math.PI",
        "0x1F",
        "1e3",
        ".5",
        "{{char}}",
        "<user>",
        "`",
        "/* */",
        "//",
        "\\u0041",
    ],
    "patch_block": ['{"op":"add","path":"/a","value":1}', "- op: add\n  path: /a\n", "```", "//", "},{"],
    "ejs": [
        "<%",
        "%>",
        "<%=",
        "<%_",
        "-%>",
        "<%#",
        "<%%",
        "%%>",
        "{{x}}",
        "`",
        "${",
        "//",
        "/*",
        "import ",
        "export ",
    ],
    "jinja": [
        "{% message 'user' %}",
        "{% endmessage %}",
        "{% history %}",
        "{{ text }}",
        "{% endfor %}",
        " | ",
    ],
    "story_string": [
        "{{#if a}}",
        "{{#unless b}}",
        "{{else}}",
        "{{else if a}}",
        "{{/if}}",
        "{{/unless}}",
        "{{!--",
        "~",
    ],
    "yaml": [
        "- ",
        "? ",
        "|\n",
        ">-\n",
        "&a ",
        "*a",
        "<<: ",
        "!!str ",
        "---\n",
        "0o7",
        "~",
        "\\U0001F9A6",
        "\x85",
    ],
    "regex": ["(?:", "(?=", "(?<!", "[^", "{2,}", "+?", "\\b", "\\1", "\\p{Lu}", "\\u{61}", "|", "a-z"],
    "date": ["T", "Z", "+05:30", "@", "ms", "pm", "0001", "9999", "-W01-1", ".999999"],
}
_PATHS = [
    "/a/b",
    "/bag/-",
    "/a~1b/~0",
    "a.b",
    "bag[0]",
    'a["b c"].d',
    "character.tags",
    "note.depth",
    "hp[1]",
]
_PATTERNS = [
    r"gi/(?<beast>ott?er|heron)\b(?! by)\k<beast>?",
    r"u/[\p{L}--\d\u{1F9A6}-\u{1F9AF}]{2,5}?\P{Script=Han}",
    r"v/[[a-z]&&[^aeiou]][\q{ab|c}]",
    r"ms/^(?i-s:.)(?<=\x41|\cJ|\07)(a|(b))*\2[^\W\s-]$",
    r"y/\ud83e\udda6|🦦+[]|[^]",
]


@cache
def seeds(name: str) -> list[bytes]:
    return list(dict.fromkeys(map(_as_bytes, globals()[f"_{name}"]())))


@cache
def words(name: str) -> list[str]:
    """The short strings and the field names in the parser's source, and its tokens, which weigh more."""
    found = set()
    for file in sources(name):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and 0 < len(node.value) < 32:
                found.add(node.value)
            elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                found.add(node.target.id)
    return sorted(word for word in found if " " not in word.strip()) + 5 * _TOKENS.get(name, [])


def _as_bytes(seed: Any) -> bytes:
    if isinstance(seed, bytes):
        return seed
    return (seed if isinstance(seed, str) else json.dumps(seed)).encode("utf-8", "surrogatepass")


def _cases(pattern: str) -> list[dict[str, Any]]:
    return [case for file in sorted(ROOT.glob(f"tests/{pattern}")) for case in json.loads(file.read_bytes())]


def _shipped(folder: str) -> list[bytes]:
    return [file.read_bytes() for file in sorted((ROOT / folder).glob("*.yaml"))]


def _card() -> Iterator[Any]:
    yield from _shipped("characters")
    yield from (punchcard.export_card(card) for card in _shipped("characters"))
    yield from (case["card"] for case in _cases("presets/cases/*.json") if "card" in case)
    yield from (case["card"] for case in _cases("state/cases.json") if "card" in case)
    yield from (
        "name: 灯塔\ntags: &a [x, y]\nextensions: {<<: {b: *a}}".encode(each) for each in ("gbk", "utf-16")
    )
    yield "// A card.\n{name: 'Maren', first_mes: '<initvar>hp: 1</initvar>', creation_date: 0x10,}"


def _container() -> Iterator[bytes]:
    for kind in ("tEXt", "zTXt", "iTXt", "iTXt packed"):
        yield png(kind, chara=encoded(CARD), ccv3=encoded(v3()))
    yield png(chara=json.dumps(CARD))
    yield charx({"card.json": v3(), "module.risum": "x"})
    yield packed(ARCHIVE)
    yield charx({"folder/card.json": v3()})
    yield picture("JPEG") + charx({"card.json": v3()})


def _lorebook() -> Iterator[Any]:
    yield from _shipped("lorebooks")
    yield from (case["book"] for case in _cases("lore/cases/features.json")[::3] if "book" in case)
    yield {"type": "risu", "data": [{"key": "otter, mill", "content": "@@depth 2\nWet.", "insertorder": 1}]}
    entry = {
        "text": "Wet.",
        "keys": ["otter & mill"],
        "category": "c",
        "contextConfig": {"budgetPriority": 4},
    }
    yield {"lorebookVersion": 5, "entries": [entry], "categories": [{"id": "c", "enabled": True}]}
    yield {
        "kind": "memory",
        "entries": [{"keywords": ["otter"], "entry": "Wet.", "weight": 2, "priority": 1}],
    }
    entry = {"keys": ["otter"], "content": "Wet.", "insertion_order": 1, "extensions": {"sticky": 2}}
    yield {"spec": "lorebook_v3", "data": {"scan_depth": 2, "token_budget": 50, "entries": [entry]}}


def _preset() -> Iterator[Any]:
    yield from _shipped("presets")
    yield from (case["preset"] for case in _cases("presets/cases/*.json")[::3] if "preset" in case)
    yield from (
        punchcard.load_preset(name).model_dump(include={"options", "lore", "memory", "template"}, mode="json")
        for name in ("rpg", "classic")
    )
    rule = {"match": "north", "name": "walk", "show": ["hp"], "ops": [{"op": "remove", "path": "/a"}]}
    yield {"extends": "rpg", "triage": [rule, {"match": "/灯/u", "route": "event"}]}
    yield {
        "source": "{% include 'a' %}",
        "templates": {"a": "{{ state.hp | int }} {{ lore.before }}"},
    }
    script = {
        "findRegex": "/(o)t/g",
        "replaceString": "$1{{match}}",
        "placement": [1, 2],
        "trimStrings": ["t"],
    }
    yield {
        "main_prompt": "",
        "extensions": {"regex_scripts": [{**script, "promptOnly": True, "minDepth": 0}]},
    }


def _chat() -> Iterator[bytes]:
    details = [
        {"send_date": 1_700_000_000_000, "extra": {"model": "m"}},
        {"send_date": "2024-1-2 @03h 04m 05s 6ms"},
    ]
    messages = [
        chats.reply("Come in.", swipes=["Come in.", CHAT[1]], swipe_id=0, swipe_info=details),
        chats.user(CHAT[0], send_date="May 1, 2024 3:04pm"),
        chats.reply(CHAT[1], send_date="2024-05-01T15:05:00.000+02:00", extra={"type": "narrator"}),
        chats.reply(CHAT[2], is_system=True, name="Ilse"),
    ]
    timed = {"sticky": {"book.0": {"start": 1, "end": 3}}}
    yield chats.chat(*messages, variables={"a": 1}, note_prompt="Rain.", note_depth=1, timedWorldInfo=timed)
    yield chats.chat(*messages[:2])
    yield json.dumps(messages).encode()


def _save() -> Iterator[Any]:
    book = {"entries": [{"keys": ["otter"], "content": "Wet. {{setvar::a::1}}", "sticky": 2}]}
    source = (
        "{% history %}{% message 'system' %}{{ character }}{{ state }}{{ lore.before }}{{ route }}"
        "{{ summaries | map(attribute='content') | join }}"
        "{{ memories | map(attribute='content') | join }}{% endmessage %}"
    )
    preset = {"source": source, "triage": [{"match": "north"}], "memory": {"buffer": 2, "consolidate": False}}
    with punchcard.open(embedder=None, clock=lambda: datetime(2024, 5, 1, tzinfo=UTC)) as runtime:
        cards = [CARD, {"name": "Ilse"}]
        session = runtime.create_session(cards, id="s", seed=1, preset=preset, lorebooks=[book], state=STATE)
        session.memory.add("Ilse owns the ferry.", entities=["Ilse"], tags=["boats"])
        session.events.add("The mill burned.", participants=["Maren"])
        session.append("user", "Ilse likes the otter.")
        session.append("assistant", CHAT[1], prompt=session.render())
        session.apply([{"op": "add", "path": "/bag/-", "value": "oar"}])
        session.patch({"character.scenario": "Dawn."})
        session.leave("Ilse")
        session.append("user", CHAT[0])
        session.ingest(CHAT[2])
        session.memory.search("ferry", log=True)
        session.consolidate()
        session.archive(session.head.id)
        save = json.loads(session.export_save())
    del save["checksum"]
    yield save


def _macros() -> list[str]:
    return [case["text"] for case in _cases("macros/cases/*.json")]


def _reply() -> Iterator[str]:
    yield from (step["reply"] for case in _ops() for step in case["steps"] if "reply" in step)
    yield '<event type="battle" location="mill" participants="Maren, Ilse">The mill burned.</event>'
    yield '<Remember about="Ilse" replaces="her job at the mill" scope="shared">Ilse keeps bees.</Remember>'


def _message() -> list[str]:
    return [
        "My sister Ilse lives in Old Saltmere. I don't like tea, but I used to love Ilse's ferry.",
        '*She draws her sword and attacks.* "I promise I will come back on 3 May 2024," Mr. Odo said...',
        "What did we find at the mill last week, two days ago or in June? <b>Look</b> (OOC: be brief)",
        "我叫小林，住在灯塔。我喜欢茶，不喜欢咖啡。「昨日、私は灯台に行きました」",
    ]


def _ops() -> list[dict[str, Any]]:
    return [{"state": case.get("state"), "steps": case["steps"]} for case in _cases("state/cases.json")]


def _path() -> list[str]:
    return _PATHS


def _regex() -> list[str]:
    return _PATTERNS


def _stream() -> Iterator[str]:
    yield from [text for text in _reply() if len(text) < 200][::8]
    yield "<think>Hm.</think>Bo: A.\n```\n<UpdateVariable>\n_.add('g', 1); // b\n</UpdateVariable>\n```\nC."
    yield "Hm.</think> A <<b>> c <Event>d</Event> _.set('a', ')'); e"


def _literal() -> list[str]:
    return [
        "'a'",
        "-(1 + 2.5) * Math.max(3, 0x1F) / 4",
        "{a: [1, `x`], {{char}}: 'Ann's'}",
        '[1e3, "\\n"]',
        "a b",
    ]


def _patch_block() -> list[str]:
    return [
        '[{"op": "add", "path": "/a", "value": {"b": [1, "x"]}}, {"op": "remove", "path": "/c"}]',
        "```json\n{op: 'replace', path: '/a', value: 'Ann's'}, // why\n{op: 'remove', path: 'b'}\n```",
        '[{"op": "add", "path": "/a" "value": [1, 2}, and {"op": "add", "path": "/b", "value": "cut',
        "- op: add\n  path: /a\n  value: [1]",
    ]


def _ejs() -> list[str]:
    return [
        "A <% if (a.{{x}} > {{x}}) { _%>\n{{x}} <%= '{{x}}' + `b${ {{x}} }` /* {{x}} */ -%>\n<% } %>",
        "<%% <%# c %> {{x}} %%>",
        "import a, { b as c } from 'zod';\nexport const d = /[/']/;",
    ]


def _jinja() -> list[str]:
    return [
        "{% message 'system' priority=2 depth=1 label='a' %}{{ text }}{% endmessage %}{% history step=2 %}",
        "{% for x in items %}{% message 'user' name=text %}{{ x | upper }}{% endmessage %}{% endfor %}",
        "{% macro m(a) %}{{ '%s' % a ~ '{}'.format(a) }}{% endmacro %}{{ m(text) * 2 }} {{ tree | tojson }}",
        "{% set a = items | map('string') | sort | join(', ') %}{{ a[1:] | truncate(9) }} {{ 2 ** 8 // 3 }}",
    ]


def _story_string() -> list[str]:
    return [
        "{{#if a}}\n{{a}} {{~ else if b}}{{{b}}}{{else}}c{{/if}}\n{{! d }}{{#unless c}}{{C~}} {{/unless}}"
    ]


def _yaml() -> list[str]:
    return [
        "a: &a [1, 0x1f, -2.5e3, ~, no]\nb: {<<: {c: *a}, {{char}}: '1'}\nd: |\n  e\n   f\n",
        '- "\\ud83e\\udda6"',
    ]


def _archive() -> list[Any]:
    return [ARCHIVE, {"card.json": v3(), "module.risum": "x"}, {"a/card.json": v3()}]


def _receipt() -> list[str]:
    return [signed()[0]]


def _date() -> list[str]:
    return [
        "2024-05-01T15:05:00.000+02:00",
        "2024-1-2 @03h 04m 05s 6ms",
        "May 1, 2024 3:04pm",
        "1700000000000",
    ]


_macro_text, _pointer = _macros, _path
_card_file, _book_file, _preset_file, _chat_file = _card, _lorebook, _preset, _chat
