import tracemalloc

import pytest

from punchcard.errors import LimitError, TemplateError
from punchcard.limits import MB, Limits
from tests.sandbox.rendering import parts_of, text_of

BIG = "('x' * 400000)"
SPIN = "{% for a in range(9999) %}{% for b in range(9999) %}BODY{% endfor %}{% endfor %}"


def doubling(start, step, end=""):
    return (
        f"{{% set n = namespace(v={start}) %}}"
        f"{{% for _ in range(200) %}}{{% set n.v = {step} %}}{{% endfor %}}{end}"
    )


SLOW = {
    "nested loops": SPIN.replace("BODY", ""),
    "continue": SPIN.replace("BODY", "{% continue %}"),
    "loop filter": "{% for a in range(9999) %}{% for b in range(9999) if false %}{% endfor %}{% endfor %}",
    "macro tree": "{% macro m(n) %}{% if n and m(n-1) == m(n-1) %}{% endif %}{% endmacro %}{{ m(60) }}",
    "comparing": "{% set a = [1] * 5000 %}{% set b = [1] * 5000 %}"
    + SPIN.replace("BODY", "{% if a == b %}{% endif %}"),
    "searching a range": SPIN.replace("BODY", "{% if 0.5 in range(9999) %}{% endif %}"),
    "colliding hashes": "{{ range(0, (2**61 - 1) * 9000, 2**61 - 1) | unique | list | length }}" * 50,
    "include tree": "{% include 'tree.j2' %}",
}
LARGE = {
    "output": SPIN.replace("BODY", "x" * 1000),
    "text *": "{{ 'x' * 10**10 }}",
    "* text": "{{ 10**10 * 'x' }}",
    "list *": "{{ ([1] * 10**9) | length }}",
    "shared text *": f"{{{{ ([{BIG}] * 5000) | join }}}}",
    "**": "{{ 9 ** (9 ** 9) }}",
    "squaring": doubling(3, "n.v * n.v"),
    "hexadecimal": "{{ ('f' * 100000) | int(base=16) }}",
    "%": "{{ '%9999999999s' % 'x' }}",
    "% precision": "{{ '%.9999999999f' % 1 }}",
    "% by name": f"{{{{ ('%(a)s' * 9999) % {{'a': {BIG}}} }}}}",
    "% in a test": "{{ '%9999999999s' is divisibleby 3 }}",
    "format filter": "{{ '%9999999999d' | format(1) }}",
    "format": "{{ '{:>9999999999}'.format(1) }}",
    "nested format": "{{ '{:>{}}'.format(1, 10**10) }}",
    "repeated format": f"{{{{ ('{{0}}' * 9999).format({BIG}) }}}}",
    "ljust": "{{ 'x'.ljust(10**10) }}",
    "zfill": "{{ '1'.zfill(10**10) }}",
    "expandtabs": "{{ ('\t' * 99).expandtabs(tabsize=10**8) }}",
    "center": "{{ 'x' | center(10**10) }}",
    "indent": "{{ 'a\nb' | indent(10**10) }}",
    "indent with text": f"{{{{ ('a\n' * 9999) | indent({BIG}) }}}}",
    "batch": "{{ [1] | batch(10**10, 0) | list }}",
    "slice": "{{ [1] | slice(10**10) | list }}",
    "round": "{{ 1 | round(10**9, 'ceil') }}",
    "negative round": "{{ 1 | round(-(10**9)) }}",
    "join": f"{{{{ range(9999) | join({BIG}) }}}}",
    "join method": f"{{{{ {BIG}.join('y' * 9999) }}}}",
    "replace": f"{{{{ {BIG} | replace('x', 'y' * 9999) }}}}",
    "replace nothing": f"{{{{ {BIG}.replace('', 'y' * 9999) }}}}",
    "tojson": "{{ [[1]] | tojson(indent=10**10) }}",
    "wordwrap": "{{ ('a ' * 2000) | wordwrap(1, wrapstring='y' * 99999) }}",
    "wordwrap one word": "{{ ('a' * 20000) | wordwrap(1) }}",
    "striptags": "{{ ('<>' * 12000) | striptags }}",
    "strip": f"{{{{ {BIG}.strip('y' * 99999 ~ 'x') }}}}",
    "split": "{{ ('ab ' * 200000).split() | length }}",
    "characters": f"{{{{ {BIG} | list | length }}}}",
    "spread": f"{{{{ cycler(*{BIG}).current }}}}",
    "range": "{{ range(10**30) | list }}",
    "map default": f"{{{{ range(9999) | map(attribute='a', default={BIG}) | list }}}}",
    "sum of lists": "{{ ([[1] * 3] * 3000) | sum(start=[]) }}",
    "doubling ~": doubling("'x'", "n.v ~ n.v"),
    "doubling +": doubling("[1]", "n.v + n.v"),
    "doubling lists": doubling("[]", "[n.v, n.v]", "{{ n.v }}"),
    "doubling tuples": doubling("()", "(n.v, n.v)", "{{ {n.v: 1} }}"),
    "doubling dicts": doubling("{}", "dict(a=n.v, b=n.v)", "{{ n.v }}"),
    "doubling escapes": doubling("'\"'", "n.v | tojson"),
    "doubling blocks": "{% set n = namespace(v='x') %}{% for _ in range(99) %}"
    "{% set n.v %}{{ n.v }}{{ n.v }}{% endset %}{% endfor %}",
    "doubling varargs": "{% macro m() %}{{ m(varargs, varargs) }}{% endmacro %}{{ m() }}",
    "chained filters": "{% set n = namespace(v=[1]) %}"
    + SPIN.replace("BODY", "{% set n.v = n.v | select %}"),
    "chained namespaces": "{% set n = namespace() %}"
    + SPIN.replace("BODY", "{% set n.v = namespace(v=n.v) %}"),
    "macro recursion": "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
    "loop recursion": "{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}",
    "block recursion": "{% block a %}{{ self.a() }}{% endblock %}",
    "include cycle": "{% include 'include.j2' %}",
    "import cycle": "{% import 'import.j2' as m %}",
    "extends cycle": "{% extends 'extends.j2' %}",
    "many branches": "".join(f"{{% if a{n} %}}{{% endif %}}" for n in range(400)),
    "long source": "x" * (MB + 1),
    "many expressions": "{{ a }}" * 9999,
}
FILES = {
    "include.j2": "{% include 'include.j2' %}",
    "import.j2": "{% import 'import.j2' as m %}",
    "extends.j2": "{% extends 'extends.j2' %}",
    "tree.j2": "{% set n = (n or 0) + 1 %}"
    "{% if n < 60 %}{% include 'tree.j2' %}{% include 'tree.j2' %}{% endif %}",
}


@pytest.mark.parametrize("name", SLOW)
def test_a_template_that_never_ends_is_stopped_by_the_clock(name):
    with pytest.raises(LimitError) as caught:
        text_of(SLOW[name], FILES, Limits(render_seconds=0.1, render_bytes=1024 * MB))
    assert caught.value.limit == "render_seconds"


@pytest.mark.parametrize("name", LARGE)
def test_a_template_that_grows_is_stopped_before_the_memory_is_spent(name):
    text_of("")
    tracemalloc.start()
    try:
        with pytest.raises(LimitError) as caught:
            text_of(LARGE[name], FILES, Limits(render_seconds=60, render_bytes=MB))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert caught.value.limit != "render_seconds"
    assert peak < 6 * MB


def test_endless_empty_messages_are_stopped():
    with pytest.raises(LimitError, match="render_bytes"):
        parts_of(SPIN.replace("BODY", "{% message 'user' %}{% endmessage %}"))


def test_a_limit_names_the_line():
    with pytest.raises(LimitError, match=r"^main\.j2:2: .*render_bytes"):
        text_of("fine\n{{ 'x' * 10**10 }}")


def test_compiling_runs_nothing():
    assert text_of("{% if false %}{{ 'x' | center(10**10) }}{{ 9 ** (9 ** 9) }}{% endif %}ok") == "ok"


@pytest.mark.parametrize(
    "source",
    [
        "{% autoescape 'x' | center(10**10) %}{% endautoescape %}",
        "{{ lipsum(10**9) }}",
        "{{ (1).to_bytes(10**10, 'big') }}",
        "{{ '%*s' % (10**10, 'x') }}",
        "{% set n = namespace() %}{{ namespace(a=n, b=n) }}",
        "{% for a in b %}" * 30 + "{% endfor %}" * 30,
        "{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}",
        "{{ a" + ".b" * 5000 + " }}",
        "{{ " + "9" * 5000 + " }}",
    ],
    ids=lambda source: source[:30],
)
def test_what_cannot_be_metered_is_refused(source):
    with pytest.raises(TemplateError, match=r"^main\.j2:1: "):
        text_of(source)


def test_a_large_honest_template_is_left_alone():
    source = "{% for n in range(20000) %}{{ n }}: {{ words | join(' ') | upper }}\n{% endfor %}"
    assert text_of(source, limits=Limits(render_seconds=60), words=["lantern"] * 5).count("\n") == 20000
