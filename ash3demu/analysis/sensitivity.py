"""Which inputs the thickness at a site depends on: Sobol indices."""

from dataclasses import dataclass
from logging import getLogger
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import bootstrap, qmc, sobol_indices

from ash3demu.analysis.population import Population
from ash3demu.analysis.sources.choosing import Origin, is_unfitted, open_source
from ash3demu.arrays import Floats
from ash3demu.config.config import SitesOrTable
from ash3demu.config.drawing import scenarios_at, varied_inputs
from ash3demu.emulators.scores import THIN_MM
from ash3demu.errors import InputError
from ash3demu.formats.guard import noting_inputs

MAX_BASE = 2**16
_RESAMPLES = 300
_TOO_WIDE = 0.3


@dataclass(frozen=True)
class Sensitivity:
    """Sobol indices, with the population that they are for."""

    population: Population
    base: int
    log: bool
    extrapolated: int
    indices: pd.DataFrame  # a row per site and input

    def __repr__(self) -> str:
        return f"Sobol indices:\n{self.indices.to_string(index=False, max_rows=30)}"


@noting_inputs
def sensitivity(
    emulator: Origin,
    base: int = 2048,
    *,
    inputs: str | Path | None = None,
    seed: int | None = None,
    sites: SitesOrTable | None = None,
    log: bool = False,
    using: str | None = None,
    allow_extrapolation: bool = False,
) -> Sensitivity:
    """The share of the variance of each site's thickness that each input explains.

    It takes `base` * (inputs + 2) deposits, from the emulator if there is one. With `log` the
    variance is that of ln(thickness + 0.1 mm).
    """
    if not 16 <= base <= MAX_BASE or base & (base - 1):
        raise InputError(f"The sample must be a power of 2 from 16 to {MAX_BASE:,}, not {base:,}.")
    source = open_source(emulator, using, prefer_exact=is_unfitted(emulator))
    population = Population.of(source, inputs, sites).seeded(seed)
    source, config, library = population.source, population.config, population.library
    if not (names := varied_inputs(config, library)):
        raise InputError("No input varies, so there is no variance to share out.")
    rng = np.random.default_rng(config.seed)
    a, b = np.hsplit(qmc.Sobol(2 * len(names), seed=rng).random(base), 2)
    mixed = (np.where(np.arange(len(names)) == i, b, a) for i in range(len(names)))
    scenarios = scenarios_at(config, library, np.vstack([a, b, *mixed]))
    extrapolated = population.admit(scenarios, allow_extrapolation)
    thickness = source.at_sites(scenarios).mean
    outputs = (np.log(thickness + THIN_MM) if log else thickness).T.reshape(
        len(source.sites), -1, base
    )
    frames = (
        pd.DataFrame({"site": site, "input": names, **_indices(values, rng)})
        for site, values in zip(source.sites, outputs, strict=True)
    )
    indices = pd.concat(frames, ignore_index=True)
    first, total = (indices[f"{n}_upper"] - indices[f"{n}_lower"] for n in ("first_order", "total"))
    if len(loose := indices["site"][(first > _TOO_WIDE) | (total > _TOO_WIDE)].unique()):
        getLogger(__name__).warning(
            "At %d site(s), such as %s, a few thick deposits make the indices too uncertain to "
            "rank. Raise -n%s.",
            len(loose),
            loose[0],
            "" if log else ", or use --log",
        )
    return Sensitivity(population, base, log, extrapolated, indices)


def _indices(values: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    """From rows for the samples A, B, and A with each of B's columns. NaN if nothing varies."""

    def estimate(rows: Floats) -> Floats:
        some = values[:, rows.astype(int)]
        given = {"f_A": some[:1].copy(), "f_B": some[1:2].copy(), "f_AB": some[2:, None].copy()}
        found = sobol_indices(func=given, n=len(rows))  # type: ignore[arg-type]
        return np.array([found.first_order, found.total_order]).reshape(2, -1)

    central = low = high = np.full((2, len(values) - 2), np.nan)
    if np.ptp(values[:2]) > 0:
        rows = np.arange(values.shape[1], dtype=float)
        central = estimate(rows)
        spread = bootstrap(
            (rows,),
            estimate,
            n_resamples=_RESAMPLES,
            method="percentile",
            vectorized=False,
            random_state=rng,
        )
        low, high = np.array(spread.confidence_interval)
    return {
        f"{order}{end}": part[i]
        for i, order in enumerate(("first_order", "total"))
        for end, part in (("", central), ("_lower", low), ("_upper", high))
    }
