"""The ``card.json`` of a CHARX archive. Nothing else in it is unpacked."""

import struct
import zipfile
import zlib
from typing import BinaryIO

from ..errors import AssetError
from ..limits import Limits

# zipfile cannot stop the other methods early, so a small archive could fill the memory.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    NotImplementedError,
    OverflowError,
    ValueError,
)


def read_charx(stream: BinaryIO, file: str, limits: Limits, warnings: list[str]) -> bytes:
    try:
        with zipfile.ZipFile(stream) as archive:
            member = _find_card(archive, file, warnings)
            limits.check("asset_bytes", member.file_size, f"{file}: the size of card.json in bytes")
            if member.flag_bits & 1:
                raise AssetError("is locked with a password", file=file, field="card.json")
            if member.compress_type not in _BOUNDED_METHODS:
                raise AssetError("is not packed with deflate: zip it again", file=file, field="card.json")
            if "module.risum" in archive.namelist():
                warnings.append("module.risum: RisuAI modules and their scripts are not read")
            with archive.open(member) as packed:
                return packed.read(member.file_size + 1)
    except _DAMAGE as error:
        raise AssetError(f"the CHARX archive is damaged or cut off ({error})", file=file) from None


def _find_card(archive: zipfile.ZipFile, file: str, warnings: list[str]) -> zipfile.ZipInfo:
    if "card.json" in archive.namelist():
        return archive.getinfo("card.json")
    strays = [
        member
        for member in archive.infolist()
        if f"/{member.filename}".lower().endswith(("/card.json", "\\card.json"))
    ]
    if len(strays) != 1:
        raise AssetError(
            "is a ZIP archive with no card.json at its top, so it is not a CHARX card", file=file
        )
    warnings.append(f"card.json is not at the top of the archive; {strays[0].filename} was read")
    return strays[0]
