"""A seeded random walk over the page's actions, after each of which no edit and no turn may be missing."""

import os
import random
from collections import Counter

import pytest
from playwright.sync_api import expect

from tests.workbench.browser import Server, long_chat

SEEDS = range(int(os.environ.get("WORKBENCH_WALKS", "1")))
_KEPT_FILES = "JSON.stringify(JSON.parse(localStorage['punchcard.draft'] ?? '{}'))"


class Walk:
    """Every text that it writes is unique. ``turns`` and ``edits`` are what must still be there."""

    def __init__(self, server, bench, seed):
        self.server, self.random = server, random.Random(seed)
        self.tabs = [bench, bench.another_tab()]
        self.bench, self.count = bench, 0
        self.turns = {bench.story: Counter(bench.texts())}
        self.edits = set()

    def run(self):
        """Each action once, then the cheap and the writing ones twice more, in a random order."""
        rare = [self.restart, self.open_card, self.open_chat, self.reload, self.recast, self.open_story]
        usual = [self.say, self.edit, self.undo, self.open_preset, self.open_template, self.open_book]
        usual += [self.move, self.swipe, self.append, self.revert, self.switch_tab]
        actions = [*rare, *usual * 2, *[self.say, self.edit, self.undo] * 2]
        self.random.shuffle(actions)
        for number, action in enumerate(actions):
            self.count += 1
            action()
            for tab in self.tabs:
                tab.settle()
            self.check(f"step {number} of {[each.__name__ for each in actions[: number + 1]]}")

    def check(self, where):
        self.turns.setdefault(self.bench.story, Counter(self.bench.texts()))
        for story, texts in self.turns.items():
            assert Counter(self.bench.texts(story)) == texts, where
        kept = self.bench.page.evaluate(_KEPT_FILES)
        assert [each for each in self.edits if each not in kept] == [], where

    def check_on_screen(self):
        """What the browser keeps can also be reached in the editor."""
        bench, missing = self.bench, set(self.edits)
        for preset in self._options("#preset"):
            bench.choose("Preset in use", preset)
            for file in self._options("#file") if missing else ():
                if (
                    "(edited)" in bench.page.locator(f'#file [value="{file}"]').inner_text()
                    or "before" in file
                ):
                    bench.choose("File", file)
                    missing -= {each for each in missing if each in bench.source.input_value()}
        assert not missing

    def say(self):
        bench, text = self.bench, f"Said {self.count}."
        bench.page.get_by_role("combobox", name="From").select_option(index=self.random.randrange(3))
        bench.say(text)
        if bench.message.input_value():
            expect(bench.notices).to_contain_text("has moved on")
            bench.say(text)
        expect(bench.selected).to_contain_text(text)
        self.turns[bench.story][text] += 1

    def append(self):
        text = f"Appended {self.count}."
        self.bench.call(f"sessions/{self.bench.story}/turns", {"role": "system", "text": text})
        self.turns[self.bench.story][text] += 1
        # With no store, a program's turn is safe from a restart once the page has seen it.
        self.bench.page.evaluate("dispatchEvent(new Event('focus'))")

    def edit(self):
        bench, mark = self.bench, f"edit-{self.count}-"
        files = self._options("#file")
        file = self.random.choice(
            [each for each in files if "(before" not in each and each.startswith(("mine", "parts/ev", "rpg"))]
        )
        bench.choose("File", file)
        comment = f"\n# {mark}" if file.endswith(".yaml") else f"{{# {mark} #}}"
        # Some edits break the preset.
        bench.source.fill(bench.source.input_value() + comment + self.random.choice(["", "", "", "\n{% if"]))
        self.edits.add(mark)

    def revert(self):
        bench = self.bench
        if bench.page.locator("#revert").is_enabled():
            name, text = bench.page.locator("#file").input_value(), bench.source.input_value()
            bench.page.locator("#revert").click()
            if self.random.random() < 0.7:
                bench.undo(name)
            else:
                self.edits -= {each for each in self.edits if each in text}

    def undo(self):
        buttons = self.bench.recent().get_by_role("button", name="Undo").all()
        if buttons:
            self.random.choice(buttons).click()
        self.bench.dismiss()

    def open_preset(self):
        self.bench.pick({"mine.yaml": f"extends: rpg\nbudget: {self.random.choice([4000, 5000])}"})

    def open_template(self):
        self.bench.pick({self.random.choice(["events.j2", "rpg.j2"]): f"Template {self.count}."})

    def open_book(self):
        self.bench.pick({"book.json": {"entries": [{"constant": True, "content": f"Lore {self.count}."}]}})

    def open_card(self):
        self.bench.pick({"card.json": {"name": f"Card {self.count}", "first_mes": "Hello."}, "bad": "?"})

    def open_chat(self):
        self.bench.pick({"chat.jsonl": long_chat(5, swiped=[3])})

    def open_story(self):
        self.bench.press("Stories…")
        self.bench.settle()
        others = self.bench.page.locator("#stories").get_by_role("button", name="Open").all()
        self.random.choice(others).click() if others else self.bench.dismiss()

    def recast(self):
        self.bench.recast("tally", target=self.random.choice(["This story", "A copy"]))

    def move(self):
        for key in self.random.choices(["Home", "End", "ArrowUp", "ArrowUp", "ArrowLeft"], k=2):
            self.bench.turns.press(key)

    def swipe(self):
        self.bench.press("Swipe")

    def reload(self):
        self.bench.reload()

    def switch_tab(self):
        self.tabs.reverse()
        self.bench = self.tabs[0]

    def restart(self):
        self.server.close()
        self.server.start()
        self.bench.page.evaluate("dispatchEvent(new Event('focus'))")

    def _options(self, select):
        return self.bench.page.locator(f"{select} option").evaluate_all(
            "(all) => all.map((each) => each.value)"
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_no_edit_or_turn_is_ever_lost(open_bench, seed):
    with Server() as server:
        walk = Walk(server, open_bench(server), seed)
        walk.run()
        walk.check_on_screen()
