"""Nested dicts of arrays, numbers and text as a netCDF file with a checksum."""

import hashlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from netCDF4 import Dataset

from ash3demu.formats.files import replacing
from ash3demu.formats.netcdf import open_dataset
from ash3demu.formats.seal import is_sealed, seal

# Dicts become groups, arrays variables, and the rest attributes.
Tree = dict[str, Any]
_CHECKSUM = "sha256"
_TRIAL_S, _TRIAL_BYTES_PER_S = 2.0, 2e6  # of processor time, many times what a whole file takes


def write_tree(path: Path, tree: Tree) -> None:
    """Write a tree as netCDF, with checksums of its content and of the whole file."""
    with replacing(path) as partial:
        with open_dataset(partial, "w") as data:
            _write(data, {**tree, _CHECKSUM: _digest(tree)})
        seal(partial)


def read_tree(path: Path) -> tuple[Tree, bool]:
    """Read a tree, and say whether it is as it was written."""
    if not is_sealed(path) and not _survives_reading(path):
        return {}, False
    return _read_file(path)


def _survives_reading(path: Path) -> bool:
    """Try the file in another process, since one wrong bit can put HDF5 in an endless loop."""
    trial = subprocess.run(
        [sys.executable, "-P", "-m", __name__, path.absolute()],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
    )
    return trial.returncode >= 0  # an ordinary error is met again, and named, in this process


def _read_file(path: Path) -> tuple[Tree, bool]:
    with open_dataset(path) as data:
        data.set_auto_mask(False)
        if _CHECKSUM not in data.ncattrs():  # somebody else's file, which may be huge
            return {}, False
        tree = _read(data)
    noted = tree.pop(_CHECKSUM)
    return tree, noted == _digest(tree)


def _write(group: Dataset, tree: Tree) -> None:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            _write(group.createGroup(name), dict(value))
        elif isinstance(value, np.ndarray):
            axes = [group.createDimension(f"{name}_{i}", n) for i, n in enumerate(value.shape)]
            group.createVariable(name, value.dtype, axes, "zlib")[:] = value
        else:
            group.setncattr(name, value)


def _read(group: Dataset) -> Tree:
    attributes = {name: np.asarray(group.getncattr(name)).tolist() for name in group.ncattrs()}
    return {
        **attributes,
        **{name: variable[:] for name, variable in group.variables.items()},
        **{name: _read(child) for name, child in group.groups.items()},
    }


def _digest(tree: Tree) -> str:
    digest = hashlib.sha256()
    for name, value in sorted(tree.items()):
        if isinstance(value, Mapping):
            content = _digest(dict(value)).encode()
        elif isinstance(value, str):
            content = value.encode()
        else:
            content = np.asarray(value, "<f8").tobytes()
        digest.update(f"{name}:{len(content)}:".encode() + content)
    return digest.hexdigest()


if __name__ == "__main__":
    tried = Path(sys.argv[1])
    signal.setitimer(signal.ITIMER_PROF, _TRIAL_S + tried.stat().st_size / _TRIAL_BYTES_PER_S)
    _read_file(tried)
