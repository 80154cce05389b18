import json
import random
import shutil
import subprocess

import pytest

from punchcard._base.meter import Meter
from punchcard._lang import regex as jsregex
from punchcard.errors import AssetError, LimitError
from punchcard.limits import Limits

# Each answer is what JavaScript gives for text.replace(/pattern/flags, "<$&>").
AWKWARD = [
    (r"\bMira\b", "", "和Mira说", "和<Mira>说"),
    (r"\w+", "g", "café 灯", "<caf>é 灯"),
    (r"\d", "g", "٣3", "٣<3>"),
    (r"\s", "g", "\x85\ufeff", "\x85<\ufeff>"),
    (r"end$", "", "end\n", "end\n"),
    (r"^b$", "m", "a\rb\u2028c", "a\r<b>\u2028c"),
    (r"a.b", "", "a\rb", "a\rb"),
    (r"(?<n>a)\k<n>", "", "aa", "<aa>"),
    (r"a[^]b", "", "a\nb", "<a\nb>"),
    (r"a[]", "", "a]", "a]"),
    (r"\u{1F600}", "u", "😀", "<😀>"),
    (r"\u{2}", "", "uu", "<uu>"),
    (r"\cJ", "", "\n", "<\n>"),
    (r"(a)?b\1", "", "b", "<b>"),
    (r"^..$", "", "😀", "<😀>"),
    (r"^.$", "u", "😀", "<😀>"),
    (r"[\ud800-\udbff][\udc00-\udfff]", "", "a😀", "a<😀>"),
    (r"a{,2}", "", "a{,2}", "<a{,2}>"),
    (r"a{e<=1}", "", "b", "b"),
    (r"[[:alpha:]]", "", "a]", "<a]>"),
    (r"\p{Script=Han}+", "u", "a灯塔", "a<灯塔>"),
    (r"\p{L}", "", "p{L}", "<p{L}>"),
    (r"\Z\A", "", "ZA", "<ZA>"),
    (r"(?<=a+)b", "", "aab", "aa<b>"),
    (r"|a", "g", "aa", "<>a<>a<>"),
    (r"a", "gy", "aaba", "<a><a>ba"),
    (r"привет", "i", "ПРИВЕТ", "<ПРИВЕТ>"),
]
WRITTEN_PARTS = r"""
\b \B \w \W \d \D \s \S \n \1 \k<n> \x61 \u0062 \0 \12 \- \/ \c \8 \p{Lu} \P{L} \u{61}
[ab] [^a] [^] [] [\s\S] [^\W_] [\w-a] [a-] [\D1] [b-a] [😀] [\b] [^\d\S] {2} {1,} {0,2} {2,1}
(a) (a|b) (?:ab) (?=a) (?!a) (?<=a) (?<!b) ( (?: ) ) *? +?
"""
PARTS = [*"abAB1 -_é灯😀.^$||*+?]{}", *WRITTEN_PARTS.split()]
IN_NODE = """
const cases = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(cases.map(([pattern, flags, text]) => {
    try { return text.replace(new RegExp(pattern, flags), "<$&>"); } catch { return null; }
})));
"""


def marked(pattern, flags, text):
    try:
        compiled = jsregex.compile(pattern, flags)
    except AssetError:
        return None
    return compiled.replace(text, lambda match: f"<{match.group()}>", Meter())


def in_node(cases):
    if not shutil.which("node"):
        pytest.skip("Node.js is not installed")
    done = subprocess.run(["node", "-e", IN_NODE], input=json.dumps(cases).encode(), capture_output=True)
    return json.loads(done.stdout)


def random_cases(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        pattern = rng.choice(["", "", "(?<n>a)?"]) + "".join(rng.choices(PARTS, k=rng.randint(1, 4)))
        flags = "".join(flag for flag in "gimsuy" if rng.random() < 0.3)
        # Node also tries assertions between the halves of an emoji, against the standard.
        letters = "aaabbAB1 -_\n\réÉ灯" + "😀" * ("u" not in flags and "." in pattern)
        yield pattern, flags, "".join(rng.choices(letters, k=rng.randint(0, 8)))


@pytest.mark.parametrize(("pattern", "flags", "text", "wanted"), AWKWARD)
def test_a_pattern_means_what_it_does_in_javascript(pattern, flags, text, wanted):
    assert marked(pattern, flags, text) == wanted


def test_node_gives_the_same_answers_and_refuses_the_same_patterns():
    cases = [case[:3] for case in AWKWARD] + list(random_cases(1, 3000))
    answers = in_node(cases)
    assert [
        (case, answer) for case, answer in zip(cases, answers, strict=True) if marked(*case) != answer
    ] == []


@pytest.mark.parametrize(
    "key", ["lamp", "/lamp", "//", "/a/b/", "/a/x", "/a/gg", "/(/", "/(?P<n>a)/", "/a++/"]
)
def test_a_key_that_is_no_valid_literal_is_not_a_pattern(key):
    assert jsregex.parse(key) is None


def test_a_match_gives_its_groups_and_offsets():
    match = jsregex.parse(r"/(?<who>\w+)\/(x)?./").search("😀 Ann/!", Meter())
    assert (match.group("who"), match.group(1), match.group(2), match.group(9)) == ("Ann", "Ann", None, None)
    assert (match.start(), match.end()) == (2, 7)


@pytest.mark.parametrize(
    "pattern",
    ["a{1000000}", "((a{99}){99}){99}", "(" * 30 + "a" + ")+" * 30, "(" * 5000 + ")" * 5000, "a" * 30_000],
    ids=["count", "product", "doubling", "depth", "length"],
)
def test_a_pattern_that_would_exhaust_memory_is_refused(pattern):
    with pytest.raises(AssetError, match="than"):
        jsregex.compile(pattern)


def test_a_large_upper_count_is_allowed():
    assert jsregex.compile("^a{2,99999999999}b{0,1000000}$").test("aaab", Meter())


def test_a_runaway_search_stops_at_the_deadline():
    with pytest.raises(LimitError, match="render_seconds"):
        jsregex.compile("(a|aa)+$").test("a" * 80 + "!", Meter(Limits(render_seconds=0.05)))


def test_a_replacement_is_charged_as_it_grows():
    with pytest.raises(LimitError, match="render_bytes"):
        jsregex.compile("", "g").replace("a" * 100, lambda match: "b" * 100, Meter(Limits(render_bytes=999)))


@pytest.mark.parametrize(
    "pattern",
    ["ab" * 9000, "(?:ab)" * 3000, "(?:ab){9000}", "x|" + "[a]b" * 4000 + "(?<=" + "ab" * 99 + ")"],
    ids=range(4),
)
def test_a_long_repeating_literal_key_matches_without_stalling(runtime, pattern):
    book = {"entries": [{"keys": [f"/{pattern}/i"], "content": "Found."}]}
    session = runtime.create_session(
        {"name": "A"},
        lorebooks=[book],
        preset={"source": "{{ lore.before }}{{ lore.after }}", "budget": 99_999},
    )
    session.append("user", "ab" * 40)
    assert session.render().text == ""
    session.append("user", "AB" * 9000)
    assert session.render().text == "Found."


@pytest.mark.parametrize(
    ("pattern", "flags", "text", "matches"),
    [
        (r"\bcat\b", "i", "{filler} Cat {filler}", True),
        (r"\bcat\b", "", "{filler} category {filler}", False),
        (r"^x[^]*cat", "", "x{filler} cat", True),
        (r"^.{0,70}cat", "", "{filler} cat", False),
        (r"(?<![ -~]).{0,70}cat", "", "{filler} cat", False),
        (r"(?<=^x.{1400}).{0,70}cat", "", "x{filler} cat", True),
        (r".{0,70}cat", "y", "{filler} cat", False),
        (r"straße", "i", "ßß {filler} Straße", True),
    ],
)
def test_a_long_text_matches_wherever_its_literal_lies(pattern, flags, text, matches):
    assert jsregex.compile(pattern, flags).test(text.format(filler="a dog. " * 200), Meter()) == matches
