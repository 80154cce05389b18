import io
import json
import tracemalloc
import zipfile
from contextlib import contextmanager, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import punchcard
from punchcard import AssetError, LimitError
from tests.cards.containers import FIELDS, charx, encoded, picture, png, v3

MB = 1024 * 1024
CHARX = charx({"card.json": v3(), "assets/icon/main.png": b"RIFF"})


@contextmanager
def using_under(megabytes):
    punchcard.load_card(FIELDS)
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * MB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("keyword", ["chara", "ccv3", "Chara"])
@pytest.mark.parametrize("kind", ["tEXt", "zTXt", "iTXt", "iTXt packed"])
def test_a_png_card_is_read_from_any_kind_of_text_chunk(kind, keyword):
    assert punchcard.load_card(png(kind, **{keyword: encoded(v3())})) == punchcard.load_card(v3())


@pytest.mark.parametrize("order", [("chara", "ccv3"), ("ccv3", "chara")])
def test_the_ccv3_chunk_wins_in_either_order(order):
    assert punchcard.load_card(png(**{key: encoded(v3(name=key)) for key in order})).name == "ccv3"


def test_a_damaged_ccv3_chunk_falls_back_to_chara_and_says_so():
    card = punchcard.load_card(png(ccv3=encoded(v3())[:40], chara=encoded(v3(name="Old"))))
    assert card.name == "Old"
    assert "ccv3 chunk" in card.warnings[0]


@pytest.mark.parametrize("text", [encoded(v3()).rstrip("="), "\n".join(encoded(v3())), json.dumps(v3())])
def test_a_chunk_may_be_unpadded_wrapped_or_bare_json(text):
    assert punchcard.load_card(png(chara=text)).description == FIELDS["description"]


@pytest.mark.parametrize("front", [b"", picture("JPEG"), picture("PNG"), picture("WEBP")], ids=len)
def test_a_charx_is_found_behind_a_picture_whatever_the_file_is_called(front, tmp_path):
    (tmp_path / "maren.json").write_bytes(front + CHARX)
    assert punchcard.load_card(tmp_path / "maren.json") == punchcard.load_card(v3())


def test_a_charx_that_was_zipped_with_its_folder_is_read():
    assert "Maren/card.json" in punchcard.load_card(charx({"Maren/card.json": v3()})).warnings[0]


def test_500_mb_of_pictures_beside_a_card_are_never_read(tmp_path):
    with (tmp_path / "big.charx").open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("assets/scene.png", b"")
        archive.start_dir = file.seek(500 * MB)  # a hole, so that the test writes nothing
        archive.writestr("card.json", json.dumps(v3()))
    assert (tmp_path / "big.charx").stat().st_size > 500 * MB
    with using_under(2):
        assert punchcard.load_card(tmp_path / "big.charx").name == "Maren"


def test_500_mb_of_pixels_before_a_card_are_never_read(tmp_path):
    small = png(chara=encoded(v3()))
    with (tmp_path / "big.png").open("wb") as file:
        file.write(small[:33] + (500 * MB).to_bytes(4) + b"IDAT")
        file.seek(500 * MB + 4, io.SEEK_CUR)
        file.write(small[33:])
    with using_under(2):
        assert punchcard.load_card(tmp_path / "big.png").name == "Maren"


def test_a_card_past_the_size_limit_is_refused_before_it_is_read(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(65 * MB)
    for source in (tmp_path / "big.json", charx({"card.json": b" " * 65 * MB})):
        with using_under(2), pytest.raises(LimitError, match="asset_bytes"):
            punchcard.load_card(source)


def test_a_compressed_chunk_stops_unpacking_at_the_limit():
    source = png("zTXt", chara="A" * 8 * MB)
    runtime = punchcard.open(embedder=None, limits=punchcard.Limits(asset_bytes=100_000))
    with runtime, using_under(4), pytest.raises(LimitError, match="chara chunk"):
        runtime.create_session(source)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (picture(), "picture with no card"),
        (picture("JPEG"), "picture with no card"),
        (picture()[:40], "cut off before its card"),
        (png(chara=encoded(v3()))[:90], "chara chunk: the file is cut off"),
        (png(chara="not base64!"), "chara chunk: its text is not base64"),
        (charx({"notes.txt": "hello"}), "no card.json"),
        (charx({"card.json": '{"name": "Mar'}), "card.json, line 1: the JSON is cut off"),
        (CHARX[:-30], "damaged or cut off"),
        (bytes(range(256)) * 4, "not a text file"),
        (b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_with_its_cause(content, cause, tmp_path):
    (tmp_path / "maren.png").write_bytes(content)
    with pytest.raises(AssetError, match=rf"maren\.png: .*{cause}"):
        punchcard.load_card(tmp_path / "maren.png")


@given(st.sampled_from([CHARX, png("zTXt", chara=encoded(v3())), json.dumps(v3()).encode()]), st.data())
def test_damage_anywhere_gives_a_card_or_one_of_our_errors(whole, data):
    place = data.draw(st.integers(0, len(whole)))
    with suppress(AssetError, LimitError):
        assert punchcard.load_card(whole[:place] + data.draw(st.binary(max_size=2)) + whole[place + 1 :]).name
