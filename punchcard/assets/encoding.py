"""Bytes to text, in whatever encoding an editor saved them."""

import codecs
import re

from ..errors import AssetError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# A card is mostly ASCII syntax and English, so general detectors take its few Chinese words for
# Korean or Latin. These patterns match the bytes of each encoding's everyday words instead.
_EVERYDAY = {
    "gb18030": rb"(?<![A-Za-z])(?:[\xa1-\xa5\xb0-\xd7][\xa1-\xfe])+",
    "cp949": rb"(?<![A-Za-z])(?:[\xa1-\xa3\xb0-\xc8][\xa1-\xfe])+",
    "cp932": rb"(?<![A-Za-z])(?:[\x81-\x83\x88-\x98][\x40-\xfc]){2,}",
    "cp950": rb"(?<![A-Za-z])(?:[\xa1-\xc6][\x40-\xfe]){2,}",
    "cp1252": rb"(?<![\x80-\xff])(?:[\x80-\xff]|[\x80-\xbf]{2}|(?<=[a-z])[\x80-\xff]{2})(?![\x80-\xff])",
    "cp1251": rb"(?<![A-Za-z\xc0-\xff])[\xc0-\xff][\xe0-\xff\xb8]*(?![A-Za-z\xc0-\xff])",
}
_ASCII = bytes(range(128))
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_SAMPLE_BYTES = 1 << 16


def decode_text(raw: bytes, file: str) -> tuple[str, list[str]]:
    """The text without its byte order mark, and a warning if the encoding had to be guessed."""
    if encoding := _wide_encoding(raw):
        return _decode(raw, encoding, "replace"), []
    try:
        return _decode(raw, "utf-8", "surrogatepass"), []
    except UnicodeDecodeError:
        pass
    head = raw[:_SAMPLE_BYTES]
    if len(_CONTROL.findall(head)) * 50 > len(head):
        raise AssetError("is not a text file", file=file)
    if raw.startswith(codecs.BOM_UTF8) or _is_mostly_utf8(raw):
        return _decode(raw, "utf-8", "replace"), [
            "some bytes are not valid UTF-8, and were replaced by U+FFFD"
        ]
    encoding = _legacy_encoding(raw)
    if encoding is None:
        raise AssetError("is in an encoding that cannot be recognised: save it as UTF-8", file=file)
    warning = f"the file is not UTF-8, and was read as {encoding}: save it as UTF-8 if its text looks wrong"
    return _decode(raw, encoding, "replace"), [warning]


def _decode(raw: bytes, encoding: str, errors: str) -> str:
    # Half a character at the very end is left out, so that a cut-off file is reported as cut off.
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    return decoder.decode(raw, final=_ends_in_lone_letter(raw, encoding)).lstrip("\ufeff")


def _ends_in_lone_letter(raw: bytes, encoding: str) -> bool:
    """A final ``é`` in Windows-1252 looks just like the first byte of a UTF-8 character."""
    return encoding == "utf-8" and raw[-2:-1].isalpha() and raw[:-1].isascii()


def _wide_encoding(raw: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    # With no mark, the zero halves of the ASCII punctuation give it away.
    head = raw[:_SAMPLE_BYTES].rstrip(b"\0") + b"\0"
    if re.match(rb"(?:[\t-~]\0\0\0){2}", head):
        return "utf-32-le"
    if re.match(rb"(?:\0\0\0[\t-~]){2}", head):
        return "utf-32-be"
    little, big = (len(re.findall(rb"[:\n\"]\0", head)), len(re.findall(rb"\0[:\n\"]", head)))
    even, odd = head[:-1:2].count(0), head[1:-1:2].count(0)
    if little and odd > 4 * even and odd * 50 > len(head):
        return "utf-16-le"
    if big and even > 4 * odd and even * 50 > len(head):
        return "utf-16-be"
    return None


def _is_mostly_utf8(raw: bytes) -> bool:
    text = raw.decode("utf-8", "surrogateescape")
    damaged = _ESCAPED_BYTE.subn("", text)[1]
    intact = len(text) - len(text.encode("ascii", "ignore")) - damaged
    return intact >= 4 * damaged


def _legacy_encoding(raw: bytes) -> str | None:
    start = max(len(raw) - len(raw.lstrip(_ASCII)) - 1, 0)
    sample = raw[start : start + _SAMPLE_BYTES]
    shares = {encoding: _everyday_share(sample, encoding) for encoding in _EVERYDAY}
    # All Hangul is valid GBK too, but ten Chinese characters are hardly ever all Hangul.
    if shares["cp949"] >= shares["gb18030"] and len(sample.translate(None, _ASCII)) >= 20:
        del shares["gb18030"]
    best = max(shares, key=shares.__getitem__)
    if shares[best] >= 0.5:
        return best
    from charset_normalizer import from_bytes

    guess = from_bytes(raw, cp_isolation=list(_EVERYDAY)).best()
    return guess.encoding if guess else None


def _everyday_share(sample: bytes, encoding: str) -> float:
    try:
        _decode(sample, encoding, "strict")
    except UnicodeDecodeError:
        return 0.0
    everyday = b"".join(re.findall(_EVERYDAY[encoding], sample))
    return len(everyday.translate(None, _ASCII)) / len(sample.translate(None, _ASCII))
