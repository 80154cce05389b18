import json

from playwright.sync_api import expect

_HAS_RING = """(element) => {
    const { outlineStyle, outlineWidth } = getComputedStyle(element.closest(".editor") ?? element);
    return outlineStyle !== "none" && outlineWidth !== "0px";
}"""


def tab_to(bench, id, key="Tab"):
    """Every stop on the way must show that it has the focus."""
    for _ in range(80):
        bench.page.keyboard.press(key)
        focused = bench.page.locator(":focus")
        assert focused.evaluate(_HAS_RING)
        if focused.get_attribute("id") == id:
            return
    raise AssertionError(f"the keyboard never reaches {id}")


def test_the_whole_page_works_with_no_mouse(bench):
    page, keys = bench.page, bench.page.keyboard
    tab_to(bench, "open")
    with page.expect_file_chooser() as chooser:
        keys.press("Enter")
    card = {"name": "Ann", "first_mes": "Flour?", "alternate_greetings": ["Bread?"]}
    chooser.value.set_files({"name": "ann", "mimeType": "text/plain", "buffer": json.dumps(card).encode()})
    expect(bench.selected).to_contain_text("Flour?")

    tab_to(bench, "turns")
    keys.press("ArrowRight")
    expect(bench.selected).to_contain_text("Bread?")
    expect(bench.turns).to_have_attribute("aria-activedescendant", bench.selected.get_attribute("id"))

    tab_to(bench, "message")
    keys.type("Two loaves.")
    keys.press("Control+Shift+Enter")
    expect(bench.selected).to_contain_text("Reply")
    bench.settle()
    tab_to(bench, "swipe")
    keys.press("Space")
    expect(page.locator("#message")).to_be_focused()
    keys.type("Sold out.")
    keys.press("Control+Enter")
    expect(bench.selected).to_contain_text("Ann‹2 of 2")

    tab_to(bench, "source")
    keys.press("Control+a")
    keys.type("  For\n{{ actor }}")
    expect(bench.source).to_have_value("  For\n  {{ actor }}")
    tab_to(bench, "actor")
    keys.press("ArrowDown")
    expect(bench.prompt.locator("p")).to_have_text(["For Kai"])

    tab_to(bench, "tab-messages")
    for key in ("End", "ArrowLeft", "ArrowLeft"):
        keys.press(key)
    expect(page.get_by_role("tabpanel", name="State")).to_contain_text("This story has no state.")

    tab_to(bench, "scenario-open", "Shift+Tab")
    keys.press("Enter")
    keys.type("By keyboard")
    with page.expect_download() as started:
        keys.press("Enter")
    assert started.value.suggested_filename == "rpg.by-keyboard.tests.yaml"
    expect(page.locator("#scenario-open")).to_be_focused()


def test_every_control_has_a_name(bench):
    protocol = bench.page.context.new_cdp_session(bench.page)
    roles = {"button", "checkbox", "combobox", "dialog", "listbox", "option", "searchbox", "tab", "textbox"}
    roles |= {"radio", "spinbutton"}

    def names():
        nodes = protocol.send("Accessibility.getFullAXTree")["nodes"]
        return [node["name"]["value"] for node in nodes if node.get("role", {}).get("value") in roles]

    for tab in ("Messages", "Sections", "As sent", "Lore", "State", "Memory", "Cards"):
        bench.tab(tab)
        assert len(names()) > 20
        assert all(names())
    for button in ("Stories…", "Cast…", "New…", "Save scenario…"):
        bench.press(button)
        expect(bench.page.get_by_role("dialog")).to_be_visible()
        assert all(names())
        bench.page.keyboard.press("Escape")
