"""A config that is given in Python, made like one that was read from a file."""

from collections.abc import Mapping
from datetime import date
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ash3demu.formats.lent import weather_file


def as_if_read(config: Mapping[str, Any]) -> dict[str, Any]:
    """A copy in plain dicts, lists, text and numbers. DataFrames stay; Datasets become files."""
    return {key: _plain(value) for key, value in config.items() if value is not None}


def _plain(value: Any) -> Any:
    if hasattr(value, "to_netcdf"):
        return str(weather_file(value))
    if isinstance(value, pd.DataFrame):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, PathLike | date | np.datetime64):
        return str(value)
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
