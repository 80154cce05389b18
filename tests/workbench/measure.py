"""Times the page on a long chat: ``python -m tests.workbench.measure``. Linux only."""

import os
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from playwright.sync_api import expect

from tests.server.serving import serve_command
from tests.workbench.browser import Workbench, chromium, long_chat

_TURNS = 10_000
_TRIES = 7


def main():
    with (
        TemporaryDirectory() as folder,
        serve_command("--store", f"{folder}/a.db") as server,
        chromium() as browser,
    ):
        bench = Workbench(browser.new_page(viewport={"width": 1440, "height": 900}), server.url)
        page = bench.page
        bench.visit()
        protocol = page.context.new_cdp_session(page)
        protocol.send("Performance.enable", {"timeDomain": "threadTicks"})

        def clocks():
            ticks = Path(f"/proc/{server.pid}/stat").read_text().split()[13:15]
            metrics = {
                each["name"]: each["value"] for each in protocol.send("Performance.getMetrics")["metrics"]
            }
            return perf_counter(), sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), metrics["TaskDuration"]

        def measure(name, act, tries=_TRIES):
            """``act`` returns the id of an element, and the text that it will show when the work is done."""
            costs = []
            for number in range(tries):
                before = clocks()
                shows = "([id, text]) => document.getElementById(id).textContent.includes(text)"
                page.evaluate(
                    f"(wanted) => new Promise((done) => (function poll() {{"
                    f"({shows})(wanted) ? done() : setTimeout(poll, 5) }})())",
                    act(number),
                )
                costs.append([after - start for start, after in zip(before, clocks(), strict=True)])
            wall, serving, drawing = (median(each) * 1000 for each in zip(*costs, strict=True))
            print(f"{name}: {wall:,.0f} ms; CPU: server {serving:,.0f}, page {drawing:,.0f}", flush=True)

        def open_chat(_):
            bench.pick({"long.jsonl": long_chat(_TURNS)})
            return "messages", f"Message {_TURNS}."

        def wait_for_quiet():
            """Or its consolidation and indexing would be charged to whatever is measured meanwhile."""
            start = now = clocks()
            before = 0
            while now[1] - before > 0.015:
                page.wait_for_timeout(2000)
                before, now = now[1], clocks()
            print(f"its background work: CPU: server {(now[1] - start[1]) * 1000:,.0f}", flush=True)

        def type_key(number):
            page.keyboard.type("x")
            return "messages", "Mark" + "x" * (number + 1)

        def scroll(number):
            depth = 1000 * (number + 1)
            bench.turns.evaluate(f"(list) => list.scrollTop = list.scrollHeight * {depth / (_TURNS + 1)}")
            return "turns", f"Message {depth + 2}."

        def select(number):
            page.keyboard.press("ArrowDown")
            return "messages", f"Message {7003 + number}."

        measure("open the chat", open_chat, tries=1)
        bench.edit("parts/events.j2", "Mark")
        wait_for_quiet()
        measure("type a key", type_key)
        measure("scroll 1,000 turns", scroll)
        bench.turns.get_by_text("Message 7002.").click()
        expect(bench.prompt).to_contain_text("Message 7002.")
        measure("select the next turn", select)
        print(f"{page.locator('*').count():,} elements; load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
