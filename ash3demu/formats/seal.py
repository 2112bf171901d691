"""A checksum of a whole file, in a last line that netCDF readers pass over.

It is checked before the netCDF library sees the file, since damage can hang or crash that.
"""

import hashlib
from pathlib import Path

from ash3demu.errors import InputError
from ash3demu.formats.files import first_bytes

_MARK = b"\nash3demu sha256 "
_LENGTH = len(_MARK) + 64


def seal(path: Path) -> None:
    """Add the checksum to a finished file."""
    line = _line_for(path.read_bytes())
    with path.open("ab") as file:
        file.write(line)


def is_sealed(path: Path) -> bool:
    """Whether the file ends in a checksum. One that does not match is refused."""
    first_bytes(path)  # for its errors
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _LENGTH, 0))
        line = file.read(_LENGTH)
    if not line.startswith(_MARK):
        return False
    if line != _line_for(path.read_bytes()[:-_LENGTH]):
        raise InputError(f"{path} is damaged: its checksum does not match. Fit again.")
    return True


def _line_for(content: bytes) -> bytes:
    return _MARK + hashlib.sha256(content).hexdigest().encode()
