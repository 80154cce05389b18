"""The text chunks of a PNG.

Pillow decodes the whole picture to reach a chunk that follows it, so the chunks are walked here
and the pixels are skipped.
"""

import base64
import binascii
import io
import struct
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import BinaryIO

from ..errors import AssetError, LimitError
from ..limits import Limits

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_TEXT_KINDS = (b"tEXt", b"zTXt", b"iTXt")
_MOST_CHUNKS = 200_000
_KEYWORD_BYTES = 80


@dataclass(frozen=True)
class Chunk:
    kind: bytes
    start: int
    length: int
    keyword: str


def find_texts(stream: BinaryIO, keywords: Collection[str]) -> tuple[dict[str, Chunk], bool]:
    """The first chunk under each of the lower-case ``keywords``, and whether the file is whole."""
    found: dict[str, Chunk] = {}
    for chunk in _chunks(stream):
        if chunk.keyword in keywords:
            found.setdefault(chunk.keyword, chunk)
        elif chunk.kind == b"IEND":
            return found, True
    return found, False


def read_text(stream: BinaryIO, chunk: Chunk, file: str, limits: Limits, warnings: list[str]) -> bytes:
    """The chunk's text, unpacked and, unless it is bare JSON, decoded from base64."""
    place, what = f"{chunk.keyword} chunk", f"{file}: the size of its {chunk.keyword} chunk in bytes"
    if chunk.start + chunk.length > stream.seek(0, io.SEEK_END):
        raise AssetError("the file is cut off inside it: download it again", file=file, field=place)
    limits.check("asset_bytes", chunk.length * 3 // 4, what)
    stream.seek(chunk.start)
    body = stream.read(chunk.length)
    if stream.read(4) != _checksum(chunk.kind, body):
        warnings.append(f"{place}: its checksum is wrong, so the text may be damaged")
    try:
        text = _unpack(chunk.kind, body, limits.asset_bytes * 4 // 3 + 4)
    except zlib.error:
        raise AssetError("its compressed text is damaged", file=file, field=place) from None
    limits.check("asset_bytes", len(text) * 3 // 4, what)
    if text.lstrip().startswith(b"{"):
        return text
    try:
        letters = text.translate(None, b" \t\r\n\0=")
        return base64.b64decode(letters + b"=" * (-len(letters) % 4), altchars=b"-_", validate=True)
    except binascii.Error:
        raise AssetError("its text is not base64", file=file, field=place) from None


def with_texts(picture: bytes, texts: Mapping[str, bytes], file: str) -> bytes:
    """The PNG with ``texts`` as base64, in place of any chunks under the same keywords."""
    parts = [SIGNATURE]
    for chunk in _chunks(io.BytesIO(picture)):
        if chunk.kind == b"IEND":
            parts += [_pack(b"tEXt", f"{key}\0".encode() + base64.b64encode(texts[key])) for key in texts]
            return b"".join([*parts, _pack(b"IEND", b"")])
        if chunk.keyword not in texts:
            parts.append(picture[chunk.start - 8 : chunk.start + chunk.length + 4])
    raise AssetError("the picture is cut off", file=file)


def _chunks(stream: BinaryIO) -> Iterator[Chunk]:
    position = len(SIGNATURE)
    for _ in range(_MOST_CHUNKS):
        stream.seek(position)
        head = stream.read(8 + _KEYWORD_BYTES)
        kind = head[4:8]
        if len(kind) < 4 or not kind.isalpha():
            return
        length = int.from_bytes(head[:4])
        keyword = head[8 : 8 + length].partition(b"\0")[0] if kind in _TEXT_KINDS else b""
        yield Chunk(kind, position + 8, length, keyword.decode("latin-1").lower())
        position += length + 12
    raise LimitError(f"a PNG may have at most {_MOST_CHUNKS:,} chunks")


def _unpack(kind: bytes, body: bytes, most: int) -> bytes:
    text = body.partition(b"\0")[2]
    if kind == b"tEXt":
        return text
    if kind == b"zTXt":
        compressed, text = True, text[1:]
    else:  # a flag and a method, then a language and a translated keyword
        compressed, text = text[:1] != b"\0", text[2:].split(b"\0", 2)[-1]
    return zlib.decompressobj().decompress(text, most) if compressed else text


def _checksum(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", zlib.crc32(body, zlib.crc32(kind)))


def _pack(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + _checksum(kind, body)
