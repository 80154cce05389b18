import select
import socket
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
    bench.page.get_by_text("This turn in full").click()
    for id in ("cast", "turns", "turn-text", "messages", "actor"):
        expect(bench.page.locator(f"#{id}")).to_contain_text(MARKUP)
    expect(bench.tab("Lore")).to_contain_text(MARKUP)
    expect(bench.tab("State").locator("#changes")).to_contain_text(MARKUP)
    for tab in ("As sent", "Cards"):
        expect(bench.tab(tab)).to_contain_text(MARKUP)
    bench.call(f"sessions/{bench.story}/memories", {"content": MARKUP, "pinned": True})
    expect(bench.tab("Memory")).to_contain_text(MARKUP)
    bench.press("Stories…")
    expect(bench.listed(bench.story)).to_contain_text(MARKUP)
    bench.dismiss()
    bench.edit("rpg.j2", f"{MARKUP}{{% include '{MARKUP}' %}}")
    expect(bench.problem).to_contain_text("<img")
    expect(bench.page.locator(".mine")).to_have_count(0)
    expect(bench.page).to_have_title("Punchcard workbench")


def test_a_cards_display_html_is_drawn_with_no_scripts_and_no_network(bench):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        page = f"""```html
<style>@import "{url}/a"; @font-face {{ font-family: F; src: url({url}/b) }}
#bar {{ color: rgb(1, 2, 3); font-family: F; background: url({url}/c) }}</style>
<meta http-equiv="refresh" content="0; url={url}/d"><base href="{url}/">
<link rel="preconnect" href="{url}"><LINK/rel="prefetch" href="{url}/e"><link rel="stylesheet" href="{url}/f">
<div id="bar">Health $1</div><a href="{url}/g">a link</a>
<svg width="60" height="20"><a href="{url}/h"><text y="15">a drawing</text></a><image href="{url}/i"/></svg>
<form action="{url}/j"><button formaction="{url}/k">a button</button></form>
<img src="{url}/l" onerror="bar.textContent = 'ran'"><img src="/healthz?card">
<video src="{url}/m" autoplay></video>
<iframe src="{url}/n"></iframe><object data="{url}/o"></object><embed src="{url}/p">
<script>bar.textContent = "ran"; fetch("{url}/q")</script><script src="{url}/r"></script>
```"""
        script = {
            "findRegex": r"/\[hp (\d+)\]/",
            "replaceString": page,
            "placement": [2],
            "markdownOnly": True,
        }
        bench.pick(
            {"a": {"name": "Ann", "first_mes": "Hello. [hp 7]", "extensions": {"regex_scripts": [script]}}}
        )
        bench.dismiss()
        answered = []
        bench.page.on("response", lambda response: answered.append(response.url))
        frame = bench.tab("Cards").frame_locator("iframe")
        expect(frame.locator("#bar")).to_have_css("color", "rgb(1, 2, 3)")
        for text in ("a link", "a button"):
            frame.get_by_text(text).click()
        expect(frame.locator("#bar")).to_have_text("Health 7")
        expect(frame.locator("body")).not_to_contain_text("```")
        expect(bench.page.locator("iframe")).to_have_attribute("sandbox", "")

        # The page's own address is no way round it.
        alone = bench.page.context.new_page()
        alone.goto(bench.url + bench.page.locator("iframe").get_attribute("src"))
        expect(alone.locator("#bar")).to_have_text("Health 7")
        assert alone.evaluate("origin") == "null"
        assert not select.select([listener], [], [], 1)[0]
        assert not any("?card" in each for each in answered)

        # The listener would have heard.
        open_page = bench.page.context.new_page()
        open_page.set_content(f'<img src="{url}/control">', wait_until="commit")
        assert select.select([listener], [], [], 60)[0]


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
