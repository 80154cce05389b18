import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import Error, expect

MARKUP = '<img class="mine" src="/healthz"><script>document.title = "ran"</script><b class="mine">bold</b>'


@contextmanager
def other_site(folder):
    (folder / "index.html").write_text("<!doctype html><body>Another site</body>")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def test_html_in_a_card_stays_text(bench):
    entries = [
        {"name": MARKUP, "constant": True, "content": MARKUP},
        {"name": "[InitVar]", "content": f"sign: '{MARKUP}'"},
    ]
    greeting = f"{MARKUP}<UpdateVariable>_.set('sign', '{MARKUP}!'); // {MARKUP}\n</UpdateVariable>"
    card = {
        "name": MARKUP,
        "description": MARKUP,
        "first_mes": greeting,
        "character_book": {"entries": entries},
    }
    bench.pick({"<b class=mine>.json": card})
    bench.page.get_by_text("Whole text of this turn").click()
    for id in ("cast", "turns", "turn-text", "messages", "actor"):
        expect(bench.page.locator(f"#{id}")).to_contain_text(MARKUP)
    expect(bench.tab("Lore")).to_contain_text(MARKUP)
    expect(bench.tab("State").locator("#changes")).to_contain_text(MARKUP)
    bench.edit("rpg.j2", f"{MARKUP}{{% include '{MARKUP}' %}}")
    expect(bench.problem).to_contain_text("<img")
    expect(bench.page.locator(".mine")).to_have_count(0)
    expect(bench.page).to_have_title("Punchcard workbench")


def test_the_browser_would_refuse_to_parse_a_string_as_html(bench):
    logged = bench.page.expect_console_message(lambda message: "TrustedHTML" in message.text)
    with logged, pytest.raises(Error, match="TrustedHTML"):
        bench.page.evaluate("document.body.innerHTML = '<b>bold</b>'")
    bench.faults.clear()


def test_the_page_asks_only_its_own_server(bench):
    asked = []
    bench.page.on("request", lambda request: asked.append(request.url))
    bench.visit()
    assert len(asked) > 20
    assert all(url.startswith(f"{bench.url}/") for url in asked)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_another_site_in_the_same_browser_cannot_call_it(bench, tmp_path, host):
    def sessions():
        return httpx.get(f"{bench.url}/v1/sessions?limit=1000", trust_env=False).json()["items"]

    before = sessions()
    with other_site(tmp_path) as port:
        page = bench.page.context.new_page()
        page.goto(f"http://{host}:{port}/")
        call = "([url, options]) => fetch(url, options).then((answer) => answer.text(), () => 'refused')"
        assert page.evaluate(call, [f"{bench.url}/v1/sessions", {}]) == "refused"
        assert (
            page.evaluate(call, [f"{bench.url}/v1/sessions/{before[-1]['id']}", {"method": "DELETE"}])
            == "refused"
        )
        # These two need no permission to be sent, and from the page itself would each start a story.
        page.evaluate(call, [f"{bench.url}/workbench/sessions", {"method": "POST", "mode": "no-cors"}])
        page.set_content(
            f'<form method="post" action="{bench.url}/workbench/sessions"><button>Go</button></form>'
        )
        with page.expect_response("**/workbench/sessions") as posted:
            page.get_by_role("button").click()
        assert posted.value.status == 403
        page.goto(f"http://{host}:{port}/")
        page.set_content(f'<iframe src="{bench.url}/"></iframe>')
        expect(page.frame_locator("iframe").locator("body")).to_contain_text("urn:punchcard:origin")
    assert sessions() == before
    bench.page.evaluate(call, [f"{bench.url}/workbench/sessions", {"method": "POST", "mode": "no-cors"}])
    assert len(sessions()) == len(before) + 1
