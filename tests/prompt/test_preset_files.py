import pytest

import punchcard

PRESET = (
    "# 灯塔的守护者，每天晚上都会点亮灯塔，等待远方的船只归来。\n"
    "budget: 500\nsource: |\n  你好，{{ char }}。\n  {{ options.n }}\noptions: {n: 1}\n"
)


@pytest.fixture
def session(runtime):
    return runtime.create_session({"name": "Mara"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_preset_and_its_template_read_the_same_however_they_were_saved(session, tmp_path, encoding):
    (tmp_path / "inline.yaml").write_bytes(PRESET.replace("\n", "\r\n").encode(encoding))
    (tmp_path / "page.j2").write_bytes(
        "你好，{{ char }}。\r\n1{# 灯塔的守护者每天晚上都会点灯 #}\r\n".encode(encoding)
    )
    (tmp_path / "named.json").write_bytes('{"template": "page",}'.encode(encoding))
    for name in ("inline.yaml", "named.json"):
        assert session.render(preset=tmp_path / name).text == "你好，Mara。\n1"


def test_extending_merges_the_settings_and_may_shadow_a_shipped_name(tmp_path):
    (tmp_path / "roleplay.yaml").write_text("extends: roleplay\nbudget: 99\nlore: {depth: 7}")
    (tmp_path / "mine.yaml").write_text("extends: roleplay\nlore: {recursive: false}")
    preset = punchcard.load_preset(tmp_path / "mine.yaml")
    assert (preset.budget, preset.lore.depth, preset.lore.recursive) == (99, 7, False)
    assert preset.template == punchcard.load_preset("roleplay").template


def test_named_assets_are_found_in_the_hosts_folders(tmp_path):
    (tmp_path / "characters").mkdir()
    (tmp_path / "characters" / "odo.yaml").write_text("name: Odo")
    (tmp_path / "roleplay.yaml").write_text("source: Only {{ char }}.")
    with punchcard.open(paths=[tmp_path], embedder=None) as runtime:
        assert runtime.create_session("odo").render().text == "Only Odo."
        with pytest.raises(punchcard.AssetError, match=r"oddo: no such file.*odo"):
            runtime.create_session("oddo")


def test_a_preset_given_to_render_is_read_afresh(session, tmp_path):
    (tmp_path / "p.yaml").write_text("template: page.j2")
    for text in ("One.", "Two."):
        (tmp_path / "page.j2").write_text(text)
        assert session.render(preset=tmp_path / "p.yaml").text == text


@pytest.mark.parametrize("name", ["../secret.j2", "link.j2", ".hidden.j2", "key.pem", "{outside}"])
def test_a_template_reaches_nothing_outside_the_asset_folders(session, tmp_path, name):
    folder = tmp_path / "assets"
    folder.mkdir()
    for file in (tmp_path / "secret.j2", folder / ".hidden.j2", folder / "key.pem"):
        file.write_text("SECRET")
    (folder / "link.j2").symlink_to(tmp_path / "secret.j2")
    (folder / "p.yaml").write_text(
        f"source: \"{{% include '{name.format(outside=tmp_path / 'secret.j2')}' %}}\""
    )
    with pytest.raises(punchcard.TemplateError, match="no template named"):
        session.render(preset=folder / "p.yaml")


def test_an_error_in_an_inline_source_has_its_line_in_the_presets_file(session, tmp_path):
    (tmp_path / "p.yaml").write_text("budget: 100\nsource: |\n  Fine.\n  {{ 1 / 0 }}\n")
    with pytest.raises(punchcard.TemplateError) as error:
        session.render(preset=tmp_path / "p.yaml")
    assert (error.value.file, error.value.line) == ("p.yaml", 4)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("budget: lots", "budget: should be a valid integer"),
        ("lore: {dept: 2}", "lore.dept: is not a known setting"),
        ("extends: p", "extends: 'p' leads back"),
        ("extends: nothing", "extends: no preset is named"),
        ("template: nothing", "template: no template is named"),
        ("template: a\nsource: b", "not both"),
        ("name: Mara\nfirst_mes: Hi", "is not a preset"),
        ('{"source": "cut', "cut off"),
    ],
)
def test_a_bad_preset_names_the_file_the_field_and_the_cause(tmp_path, text, complaint):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(punchcard.AssetError, match=rf"p\.yaml: .*{complaint}"):
        punchcard.load_preset(tmp_path / "p.yaml")


def test_a_misspelt_key_is_a_warning_with_a_hint():
    assert "did you mean 'budget'" in punchcard.load_preset({"source": "x", "bugdet": 5}).warnings[0]
