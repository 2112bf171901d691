"""When and where two clouds, or two sizes of one, part: equation 7 of Crawford (2020)."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ash3demu.analysis.cloud import fit_cloud
from ash3demu.analysis.cloud.density import size_index
from ash3demu.analysis.cloud.file import Cloud, is_cloud, load_cloud
from ash3demu.analysis.cloud.mixture import Mixture
from ash3demu.arrays import Floats, evenly_drawn
from ash3demu.errors import InputError
from ash3demu.formats.clouds import read_cloud
from ash3demu.formats.clouds.source import Points, Source
from ash3demu.formats.frames import Frame
from ash3demu.formats.guard import noting_inputs
from ash3demu.formats.times import Times, time_index

_POINTS = 10_000

log = logging.getLogger(__name__)


class _Side(NamedTuple):
    name: str
    cloud: Cloud
    source: Source | None  # the particles, where they were given
    size: int | None

    def points(self, time: int, mixture: Mixture, rng: np.random.Generator) -> Floats:
        if self.source is None or self.source.gridded:
            return mixture.sample(_POINTS, rng)
        sizes = range(len(self.source.sizes)) if self.size is None else [self.size]
        km, mass, _ = Points.joined([self.source.read(time, size) for size in sizes])
        return km[evenly_drawn(mass, _POINTS, rng)]


class Parting(NamedTuple):
    """One cloud's points, in the first cloud's km, with ln(the other's density / its own)."""

    km: Floats
    log_ratio: Floats


@dataclass(frozen=True)
class Comparison:
    names: tuple[str, str]
    frame: Frame
    times: Times | None
    scores: pd.DataFrame  # s12 is the first's fit, scored on the second's points
    widest: int  # the row at which they differ most
    parting: tuple[Parting, Parting]  # there


def _opened(given: Cloud | str | Path) -> Cloud | Source:
    if isinstance(given, Cloud):
        return given
    return load_cloud(given) if is_cloud(Path(given)) else read_cloud(Path(given))


def _check_alike(a: Cloud | Source, b: Cloud | Source) -> None:
    if len({(bool(one.frame.place), one.frame.in_metres) for one in (a, b)}) > 1:
        raise InputError("The clouds give positions in different ways, so they cannot be compared.")
    if (a.times is None) != (b.times is None) and a.moments + b.moments > 2:
        raise InputError("One cloud has several times, and the other has none.")
    if (time_index(b.times, a.times, a.moments, "the clouds") < 0).all():
        raise InputError("There is no time at which both have ash.")


def _sides(
    clouds: Sequence[Cloud | str | Path], sizes: Sequence[str] | None, components: int | None
) -> list[_Side]:
    """Both sides. Particles are fitted last, once nothing is left to refuse."""
    opened = [_opened(given) for given in clouds]
    if components and all(isinstance(one, Cloud) for one in opened):
        raise InputError("-n has no effect on mixtures that are fitted already.")
    names = [f"cloud {i + 1}" if isinstance(c, Cloud) else str(c) for i, c in enumerate(clouds)]
    if len(clouds) == 1:
        known = opened[0].sizes
        sizes, names = sizes or (known[0], known[-1]), [""] * 2
        if len(set(sizes)) != 2:
            raise InputError(f"Give two clouds, or two of this one's sizes: {', '.join(known)}.")
    if sizes and len(sizes) > 2:
        raise InputError("--sizes takes one size for both clouds, or one for each.")
    indices = {i: size_index(opened[i].sizes, sizes[i]) if sizes else None for i in (0, -1)}
    _check_alike(opened[0], opened[-1])
    fitted: list[tuple[Cloud, Source | None]] = [
        (one, None) if isinstance(one, Cloud) else (fit_cloud(one, components), one)
        for one in opened
    ]
    return [
        _Side(f"{names[i]} size {sizes[i]}".strip() if sizes else names[i], *fitted[i], size)
        for i, size in indices.items()
    ]


def _moved(km: Floats, start: Frame, end: Frame) -> Floats:
    if start.place is None or end.place is None or start.place == end.place:
        return km
    return np.column_stack([end.place.to_km(*start.place.to_degrees(km).T), km[:, 2]])


@noting_inputs
def compare_clouds(
    first: Cloud | str | Path,
    second: Cloud | str | Path | None = None,
    *,
    sizes: Sequence[str] | None = None,
    components: int | None = None,
    seed: int = 0,
) -> Comparison:
    """Each is mixtures, whose points are drawn from them, or particles, which are fitted first."""
    a, b = sides = _sides([first] if second is None else [first, second], sizes, components)
    matches = time_index(b.cloud.times, a.cloud.times, a.cloud.moments, "the clouds")
    rng, rows, used, most = np.random.default_rng(seed), [], [], -np.inf
    for pair in enumerate(matches.tolist()):
        fits = [side.cloud.at(time, side.size) for side, time in zip(sides, pair, strict=True)]
        if not all(len(fit.mass_kg) for fit in fits):
            continue
        km = [
            side.points(time, fit, rng) for side, time, fit in zip(sides, pair, fits, strict=True)
        ]
        frames = a.cloud.frame, b.cloud.frame
        logs = [
            [
                fit.log_concentration(_moved(points, frames[j], frames[i]))
                - np.log(fit.mass_kg.sum())
                for j, points in enumerate(km)
            ]
            for i, fit in enumerate(fits)
        ]
        s11, s12, s21, s22 = np.mean(logs, axis=2).ravel()
        rows.append({"s11": s11, "s12": s12, "s21": s21, "s22": s22, "gap": s11 - s21 + s22 - s12})
        used.append(pair[0])
        if rows[-1]["gap"] > most:
            most, widest = rows[-1]["gap"], len(rows) - 1
            theirs = Parting(_moved(km[1], frames[1], frames[0]), logs[0][1] - logs[1][1])
            parting = Parting(km[0], logs[1][0] - logs[0][0]), theirs
    if not rows:
        raise InputError("There is no time at which both have ash.")
    if len(rows) < max(a.cloud.moments, b.cloud.moments):
        log.warning("Comparing only the %d time(s) at which both have ash.", len(rows))
    scores, times = pd.DataFrame(rows), a.cloud.times
    if times:
        times = times._replace(values=times.values[used])
        scores.insert(0, "time", times.labels())
    return Comparison((a.name, b.name), a.cloud.frame, times, scores, widest, parting)
