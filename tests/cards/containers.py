"""Builds the files that cards travel in, with Pillow and zipfile."""

import base64
import io
import json
import zipfile

from PIL import Image, PngImagePlugin

FIELDS = {"name": "Maren", "description": "Keeps the 灯塔.", "first_mes": "Come in, {{user}}."}


def v3(**fields):
    return {"spec": "chara_card_v3", "spec_version": "3.0", "data": {**FIELDS, **fields}}


def encoded(card):
    return base64.b64encode(json.dumps(card, ensure_ascii=False).encode()).decode()


def picture(form="PNG", **options):
    stream = io.BytesIO()
    Image.new("RGB", (8, 8), "teal").save(stream, form, **options)
    return stream.getvalue()


def png(kind="tEXt", **texts):
    info = PngImagePlugin.PngInfo()
    for keyword, text in texts.items():
        add = info.add_itxt if kind.startswith("iTXt") else info.add_text
        add(keyword, text, zip=kind in ("zTXt", "iTXt packed"))
    return picture(pnginfo=info)


def charx(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, json.dumps(content) if isinstance(content, dict) else content)
    return stream.getvalue()
