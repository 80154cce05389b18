"""What works in Jinja works here, and stock Jinja is the judge."""

# ruff: noqa: E501

from datetime import datetime

import jinja2
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from tests.sandbox.rendering import text_of

NAMES = {
    "text": "  the Old mill, <b>by</b> the river ",
    "numbers": [3, 1, 2, 3],
    "ages": {"mira": 31, "Bo": 9},
    "people": [{"name": "Mira", "job": "cook"}, {"name": "bo", "job": "page"}, {"name": "Al", "job": "cook"}],
    "moment": datetime(2031, 3, 4, 5, 6),
}
FILES = {
    "base.j2": "<{% block a %}base{% endblock %}|{% block b %}b{% endblock %}>",
    "middle.j2": "{% extends 'base.j2' %}{% block a %}middle {{ super() }}{% endblock %}",
    "part.j2": "part {{ x }}",
    "macros.j2": "{% macro hi(who='you') %}hi {{ who }}{% endmacro %}{% set answer = 42 %}",
}
EXPRESSIONS = """
text | capitalize ~ text | title ~ text | upper ~ text | lower ~ text | trim ~ text | trim(' t')
text | center(50) ~ text | e ~ text | forceescape ~ text | striptags ~ text | safe ~ text | urlencode
text | truncate(12) ~ text | truncate(9, true, '…', 0) ~ text | wordcount ~ text | wordwrap(7, wrapstring='/')
'a\\nb\\n\\nc' | indent(2, true) ~ 'a\\nb' | indent('> ') ~ text | replace('the', 'a', 1) ~ text | reverse
'%03d %s %.2f%%' | format(7, 'x', 1.5) ~ '%(a)s' | format(a=1) ~ '%5s|%-4d|' % ('a', 2) ~ '%s' % 3
'{} {:>4} {a[name]} {b[0]:.1f}'.format(1, 'x', a=people[0], b=numbers)
numbers | first ~ numbers | last ~ numbers | length ~ numbers | min ~ numbers | max ~ numbers | sum
numbers | sort | join ~ numbers | unique | join ~ numbers | reverse | join ~ numbers | sort(reverse=true) | join
numbers | batch(3, 0) | map('join') | join('/') ~ numbers | slice(3) | map('join') | join('/')
numbers | select('odd') | join ~ numbers | reject('gt', 2) | join ~ numbers | select('in', [1]) | join
people | selectattr('job', 'eq', 'cook') | join(', ', 'name') ~ people | rejectattr('age') | list | count
people | sort(attribute='job,name') | map(attribute='name') | join ~ (people | max(attribute='name')).name
people | groupby('job') | map(attribute='grouper') | join ~ (people | groupby('job'))[0].list | length
ages | dictsort | map('join') | join ~ ages | items | map('first') | join ~ ages | dictsort(by='value') | first | last
-2 | abs ~ '3' | int ~ 'x' | int(5) ~ '1.5' | float ~ 2.567 | round(1) ~ 2.1 | round(0, 'ceil') ~ 4096 | filesizeformat
nope | default('d') ~ '' | default('e', true) ~ nope | length ~ nope | join ~ nope | upper ~ nope | list | length
(1 + 2 * 3 - 4) ~ 7 / 2 ~ 7 // 2 ~ 7 % 4 ~ 2 ** 10 ~ 2 ** -1 ~ 'ab' * 2 ~ ('a' + 'b') ~ ([1] + [2] * 2) | join
(1 < 2 < 3) ~ (2 in numbers) ~ ('x' not in text) ~ (not 1) ~ (0 or 'b') ~ ('a' if 0) ~ none ~ 1.5e3
text.strip().split(' ') | join('_') ~ text.startswith(('x', ' ')) ~ text.find('O') ~ '-'.join('abc') ~ '7'.zfill(3)
text.replace('the', 'a') ~ text.split(sep=',', maxsplit=1)[1] ~ text.partition(',')[0] ~ 'a\\nb'.splitlines() | last
text[2:5] ~ text[-2] ~ numbers[::2] | join ~ numbers.0 ~ numbers.index(2) ~ numbers.count(3) ~ numbers[9]
ages.get('Bo') ~ ages.get('x', 0) ~ ages.keys() | join ~ ages.values() | sum ~ ages.items() | length ~ ages['mira']
(3 is odd) ~ (4 is even) ~ (9 is divisibleby 3) ~ (text is string) ~ (ages is mapping) ~ (numbers is sequence)
(nope is defined) ~ (none is none) ~ ('a' is lower) ~ (1 is number) ~ ('upper' is filter) ~ (1 is sameas 1)
range(1, 9, 3) | join ~ dict(ages, z=1) | join ~ dict(**ages) | length ~ range(*[1, 3]) | join
moment.year ~ moment.strftime('%H:%M') ~ moment
""".strip().splitlines()
STATEMENTS = [
    "{% for n in numbers if n > 1 %}{{ loop.index }}/{{ loop.length }}{{ loop.cycle('a', 'b') }}{% endfor %}",
    "{% for n in numbers %}{% if n == 1 %}{% continue %}{% elif n == 2 %}{% break %}{% endif %}{{ n }}{% endfor %}",
    "{% for n in nope %}x{% else %}none{% endfor %}",
    "{% for k, v in ages.items() %}{{ k }}={{ v }}{{ ',' if not loop.last }}{{ loop.changed(v) }}{% endfor %}",
    "{% for x in [[1, [2]], 3] recursive %}{{ loop(x) if x is iterable else x ~ '@' ~ loop.depth }}{% endfor %}",
    "{% set n = namespace(sum=0) %}{% for x in numbers %}{% set n.sum = n.sum + x %}{% endfor %}{{ n.sum }}",
    "{% set a, b = 1, 2 %}{% set c | upper %}x{{ a }}{% endset %}{% with d = b %}{{ c }}{{ d }}{% endwith %}{{ d }}",
    "{% if false %}{% set text = 1 %}{% endif %}{{ text }}{% set ages = ages | length %}{{ ages }}",
    "{% filter upper | replace('A', '4') %}a{{ text }}{% endfilter %}{% raw %}{{ x }}{% endraw %}{# no #}",
    "{% macro m(a, b=2) %}{{ a }}{{ b }}{{ varargs | join }}{{ kwargs.z }}{% endmacro %}{{ m(1) }}{{ m(1, 2, 3, z=4) }}",
    "{% macro m(text) %}[{{ text }}{{ caller(1) }}]{% endmacro %}{% call(n) m() %}{{ n }}{% endcall %}",
    "{% set c = cycler('a', 'b') %}{% set j = joiner() %}{{ j() }}{{ c.next() }}{{ j() }}{{ c.current }}",
    "{% extends 'middle.j2' %}{% set x = 1 %}{% block a %}top {{ super() }} {{ self.b() }}{{ x }}{% endblock %}",
    "{% for x in numbers %}{% block a scoped %}{{ x }}{% endblock %}{% include 'part.j2' %}{% endfor %}",
    "{% set x = 1 %}{% include ['no.j2', 'part.j2'] %}{% include 'no.j2' ignore missing %}",
    "{% set x = 1 %}{% include 'part.j2' without context %}{% set y %}{% include 'part.j2' %}{% endset %}{{ y }}",
    "{% import 'macros.j2' as m %}{% from 'macros.j2' import hi as hello %}{{ m.hi() }}{{ hello('Bo') }}{{ m.answer }}",
    "a\n  {% if true %}\nb\n  {%- endif %}\n",
]


@pytest.mark.parametrize("source", [f"{{{{ {line} }}}}" for line in EXPRESSIONS] + STATEMENTS)
def test_a_template_prints_what_stock_jinja_prints(source):
    stock = jinja2.Environment(
        loader=jinja2.DictLoader(FILES), extensions=["jinja2.ext.loopcontrols"], keep_trailing_newline=True
    )
    assert text_of(source, FILES, **NAMES) == stock.from_string(source).render(NAMES)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ a.b.c[0].d }}|{{ a.b.c | default('-') }}|{{ a.b[1:] }}", "|-|"),
        ("{{ {'z': \"it's 茶\", 'a': [none, true]} }}", '{"z": "it\'s 茶", "a": [null, true]}'),
        ("{{ {'z': \"<it's> 茶\", 'a': nope} | tojson }}", '{"z": "<it\'s> 茶", "a": null}'),
        ("{{ [1] | tojson(indent=1) }}", "[\n 1\n]"),
        ("{{ {'b': ['x', 1], 'a': '茶'} | yaml }}", "b:\n  - x\n  - 1\na: 茶"),
        ("{{ [1, 2] | select('odd') }} {{ range(2) }} {{ 'x' ~ ['y'] }}", '[1] [0, 1] x["y"]'),
        ("{{ [1, 2, 3] | select('odd') | length }}{{ [1, 2, 3] | select('odd') | last }}", "23"),
        ("{{ {'a': 1}.items }}|{{ {'items': 5}.items }}|{{ {'items': 5}.items() }}", '|5|[["items", 5]]'),
        ("{{ 'ab' | random }} {{ 'x' | macros }}", "b <x>"),
        ("\0\ud800{{ '\0' }}", "\0\ud800\0"),
    ],
    ids=ascii,
)
def test_where_it_differs_it_suits_a_prompt(source, expected):
    assert text_of(source, pick=lambda items: items[-1], **{"|macros": "<{}>".format}) == expected


def test_a_macro_from_another_file_sees_the_hosts_names():
    files = {"m.j2": "{% macro hi() %}hi {{ user }}{% endmacro %}"}
    assert text_of("{% from 'm.j2' import hi %}{{ hi() }}", files, user="Kai") == "hi Kai"


TEXTS = st.text() | st.sampled_from(["no", "Null", "a: b", "a #b", "a:", "12:30", "- a", "a, [b]", "a\x85"])
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=8,
)


@given(DOCUMENTS)
@example([[1, [], {"a": [{"b": 1e20, "c": {}}]}], "茶: x"])
def test_yaml_reads_back_as_what_was_written(value):
    assert YAML(typ="safe", pure=True).load(text_of("{{ value | yaml }}", value=value)) == value
