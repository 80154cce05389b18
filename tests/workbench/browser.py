"""Chromium, and the workbench as a user works it."""

import json
import shutil
from contextlib import ExitStack, contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.postgres import missing
from tests.server.serving import serve_command

ANN = {"name": "Ann", "description": "A miller.", "first_mes": "Welcome to the mill, {{user}}."}
RYE = {"name": "Rye", "entries": [{"constant": True, "content": "Rye is dear this year."}]}
TEMPLATE = '{% message "system", label="mine" %}\nHello, {{ char }}.\n{% endmessage %}\n{% history %}\n'

_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        missing("chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS)


class Server(ExitStack):
    """``punchcard serve``, which can be killed and started again at the same address."""

    def __init__(self, *arguments):
        super().__init__()
        self._arguments = arguments
        self.url = self.enter_context(serve_command(*arguments)).url

    def start(self, *more):
        self.enter_context(serve_command(*self._arguments, *more, "--port", self.url.rpartition(":")[2]))


def long_chat(count, swiped=()):
    lines = [{"user_name": "Kai", "character_name": "Maren", "chat_metadata": {}}]
    for number in range(1, count + 1):
        is_user = number % 2 == 0
        text = f"Message {number}. " + "The tide goes out, and we walk on across the grey sand. " * 4
        if number % 10 == 1:
            text += "\n<UpdateVariable>\n_.add('traveller.coins', 1); // found\n</UpdateVariable>"
        lines.append({"name": "Kai" if is_user else "Maren", "is_user": is_user, "mes": text})
        if number in swiped:
            lines[-1] |= {"swipes": [f"Another way at {number}.", text], "swipe_id": 1}
    return "\n".join(map(json.dumps, lines))


def large_book(count):
    entries = [
        {"name": f"Islet {n}", "keys": [f"islet{n}x"], "content": f"Islet {n} has {n} gulls."}
        for n in range(count)
    ]
    return {"name": "Islets", "entries": entries}


class Workbench:
    def __init__(self, page, url, faults=None):
        self.page, self.url = page, url
        self.faults = [] if faults is None else faults
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._hear)
        # Catching the file dialog takes a moment to switch on, and a key press is quicker.
        page.on("filechooser", lambda chooser: None)
        self.source = page.get_by_label("Source", exact=True)
        self.message = page.get_by_role("textbox", name="Message")
        self.cast = page.locator("#cast")
        self.prompt = page.locator("#messages")
        self.problem = page.locator("#problem")
        self.notices = page.locator("#notices")
        self.turns = page.get_by_role("listbox", name="Turns")
        self.selected = self.turns.get_by_role("option", selected=True)

    def visit(self, query=""):
        self.page.goto(self.url + query)
        self.settle()

    def reload(self):
        self.page.reload()
        self.settle()

    def another_tab(self, query=""):
        other = Workbench(self.page.context.new_page(), self.url, self.faults)
        other.visit(query)
        return other

    @property
    def story(self):
        return self.page.evaluate("new URLSearchParams(location.search).get('session')")

    def call(self, path, data=None, method=None):
        """The public API, as another program would use it."""
        answer = self.page.request.fetch(
            f"{self.url}/v1/{path}",
            method=method or ("GET" if data is None else "POST"),
            data=data,
            timeout=300_000,
        )
        assert answer.ok, answer.text()
        return answer.json()

    def texts(self, story=None):
        """Of every branch."""
        turns = self.call(f"sessions/{story or self.story}/turns?limit=1000")["items"]
        return [turn["text"] for turn in turns if turn["text"]]

    def recent(self):
        """All the notices, also those that have left the corner by now."""
        if not self.notices.evaluate("(list) => list.matches('.all')"):
            self.page.locator("#recent").dispatch_event("click")
        return self.notices.locator(".notice")

    def undo(self, notice, button="Undo"):
        self.recent().filter(has_text=notice).last.get_by_role("button", name=button).click()
        self.dismiss()
        self.settle()

    def dismiss(self):
        self.page.keyboard.press("Escape")

    def recast(self, *toggled, first=None, user=None, target=None):
        self.press("Cast…")
        for name in toggled:
            self.page.get_by_role("dialog").get_by_role("checkbox", name=name).click()
        if first:
            self.choose("First card", first)
        if user:
            self.page.get_by_label("Player's name").fill(user)
        if target:
            self.page.get_by_role("radio", name=target).check()
        self.press("Apply")
        self.settle()

    def listed(self, story):
        """Its row, in the open list."""
        return self.page.locator(f'#stories [data-id="{story}"]')

    def pick(self, files):
        """Each value is a file's bytes, its text, or what its JSON holds. A key may start with a folder."""
        chosen = [
            {
                "name": name.rpartition("/")[2],
                "mimeType": "application/octet-stream",
                "buffer": _bytes(content),
            }
            for name, content in files.items()
        ]
        with self.page.expect_file_chooser() as chooser:
            self.press("Open files…")
        chooser.value.set_files(chosen)
        self.settle()

    def settle(self):
        expect(self.page.locator("body")).to_have_attribute("aria-busy", "false", timeout=180_000)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def choose(self, label, option):
        self.page.get_by_role("combobox", name=label).select_option(option)
        self.settle()

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()
        return self.page.get_by_role("tabpanel", name=name)

    def edit(self, file, text):
        self.choose("File", file)
        self.source.fill(text)

    def say(self, text):
        self.message.fill(text)
        self.press("Add")
        self.settle()

    def value(self, path):
        return self.page.locator(f'#state [data-path="{path}"] > :last-child')

    def download(self, button, folder):
        with self.page.expect_download() as started:
            self.press(button)
        started.value.save_as(path := folder / started.value.suggested_filename)
        return path

    def _hear(self, message):
        # Some tests mean a request to be refused, and the frame's rules are there to be enforced.
        is_frames = "/display?" in message.text + message.location["url"]
        if message.type == "error" and "Failed to load resource" not in message.text and not is_frames:
            self.faults.append(message.text)


def _bytes(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode()
