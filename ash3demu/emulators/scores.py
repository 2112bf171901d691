"""Predictions beside the simulator's own values, and the scores that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.config.config import Sites
from ash3demu.emulators.base import Model, Training
from ash3demu.emulators.subsets import subsets_at
from ash3demu.engine.grid_error import GridError

THRESHOLDS_MM = (0.01, 0.1, 1.0, 10.0, 100.0)
_EMPTY = 0.01  # of a threshold: ash over the threshold is a phantom where under this much fell
ALL = "all"
MAPS, SITES = "maps", "sites"
THIN_MM = 0.1
LEAST_HIT_RATE = 90.0
_MAP_CELLS = 300_000  # scored per call
_UNITS = "mm per km3; efc, within_2, map_error, false_alarms, misses and phantoms in %"


class Compared(NamedTuple):
    """Held-out runs beside their predictions, shaped (run, place).

    Errors at absolute thicknesses, as hazard uses them, can be large where no other is.
    """

    simulated_mm: Floats
    emulated_mm: Floats
    hit: Bools  # whether the 95% interval holds the simulated value
    places_km: Floats  # (place, 2)
    rows: int = 1  # of the map, if the places are its cells

    @classmethod
    def joined(cls, parts: Sequence["Compared"]) -> "Compared":
        """The runs of all the parts, which share their places."""
        return cls(
            np.concatenate([part.simulated_mm for part in parts]),
            np.concatenate([part.emulated_mm for part in parts]),
            np.concatenate([part.hit for part in parts]),
            parts[0].places_km,
            parts[0].rows,
        )

    def summed_errors(self) -> Floats:
        """Each run's summed absolute error over its deposit, if it left any."""
        deposit = self.simulated_mm.sum(axis=1)
        error = abs(self.emulated_mm - self.simulated_mm).sum(axis=1)
        return np.asarray(error[deposit > 0] / deposit[deposit > 0])

    def probability_errors(self, threshold_mm: float) -> Floats:
        """At each place, the emulated share of runs over the threshold less the simulated share."""
        emulated, simulated = self.emulated_mm > threshold_mm, self.simulated_mm > threshold_mm
        return np.asarray(emulated.mean(axis=0) - simulated.mean(axis=0))

    def score(self, threshold_mm: float) -> dict[str, Any]:
        """False alarms, misses and the other scores at one threshold.

        Shares are in %, and are None where there is nothing to take a share of.
        """
        emulated, simulated = self.emulated_mm > threshold_mm, self.simulated_mm > threshold_mm
        errors = self.probability_errors(threshold_mm)
        worst = int(abs(errors).argmax())
        return {
            "threshold_mm": threshold_mm,
            "runs": len(simulated),
            "over": int(simulated.sum()),
            "false_alarms": _percent(~simulated[emulated]),
            "misses": _percent(~emulated[simulated]),
            "phantoms": _percent(emulated[self.simulated_mm < _EMPTY * threshold_mm]),
            "worst_probability_error": float(errors[worst]),
            "worst_km": self.places_km[worst].tolist(),
            "efc": _percent(self.hit[simulated]),
        }


def _percent(flags: Bools) -> float | None:
    return 100 * float(flags.mean()) if len(flags) else None


@dataclass(frozen=True)
class Validation:
    """Predictions of runs that the emulators had not seen, and their scores."""

    name: str
    method: str  # the first of those compared
    options: dict[str, Any]
    simulator: str
    sites: Sites
    folds: int | None  # None where a stored emulator was scored on fresh runs
    seed: int | None
    left_out: dict[str, int]
    by_method: dict[str, pd.DataFrame]  # a row per run and site; thicknesses are in mm per km³
    maps: dict[str, Compared | None]  # some of the runs, for the methods that have maps
    learning: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # scores by size
    relevance: pd.DataFrame | None = None  # the profile method's weights, in each fold
    grid_error: GridError | None = None  # of the simulator's own runs

    def __repr__(self) -> str:
        table = pd.DataFrame(self.comparison)[["method", "runs", "efc", "rmspe", "map_error"]]
        return f"Validation of '{self.name}':\n{table.to_string(index=False)}"

    @property
    def held_out(self) -> pd.DataFrame:
        """The first method's predictions beside the truth, with a row per run and site."""
        return self.by_method[self.method]

    @property
    def scores(self) -> list[dict[str, Any]]:
        """The scores at each site, for its subsets from coarse to fine and then for all runs."""
        rows = []
        for site, runs in self.held_out.groupby("site", sort=False):
            for subset, some in [*by_subset(runs), (ALL, runs)]:
                rows.append({"site": site, "subset": subset, **score(some)})
        return rows

    @property
    def comparison(self) -> list[dict[str, Any]]:
        """Each method's scores, over all runs and sites."""
        rows = []
        for method, runs in self.by_method.items():
            maps = self.maps[method]
            errors = maps.summed_errors() if maps else np.empty(0)
            median = 100 * float(np.median(errors)) if len(errors) else None
            found = {"method": method, **score(runs), "maps": len(errors), "map_error": median}
            rates = [score(some)["efc"] for _, some in runs.groupby("fold")]
            rows.append({**found, "hit_rates": rates, "adequate": found["efc"] >= LEAST_HIT_RATE})
        return rows

    @property
    def thresholds(self) -> list[dict[str, Any]]:
        """Each method's errors at absolute thicknesses, on its maps and at the sites."""
        rows = []
        for method, runs in self.by_method.items():
            compared = {MAPS: self.maps[method], SITES: _compared_sites(runs, self.sites)}
            for where, found in compared.items():
                if found:
                    about = {"method": method, "where": where}
                    rows += [about | found.score(threshold) for threshold in THRESHOLDS_MM]
        return rows

    def summary(self) -> dict[str, Any]:
        """All the scores, as numbers and text that JSON can hold."""
        tables = "by_method", "maps", "relevance"
        about = {
            one.name: getattr(self, one.name) for one in fields(self) if one.name not in tables
        }
        if self.relevance is not None:
            mean = self.relevance.groupby(["site", "input", "height"], sort=False, dropna=False)
            found = mean[["weight", "part"]].mean().reset_index()
            about["relevance"] = found.replace({np.nan: None}).to_dict("records")
        return {
            **about,
            "grid_error": self.grid_error and self.grid_error._asdict(),
            "runs": int(self.held_out["run"].nunique()),
            "units": _UNITS,
            "scores": self.scores,
            "comparison": self.comparison,
            "thresholds": self.thresholds,
        }


def by_subset(runs: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each subset's name and rows, from coarse to fine."""
    groups = runs.groupby(["dominant_phi", "subset"])
    return [(str(key[1]), some) for key, some in groups if key[1] != ALL]


def score(runs: pd.DataFrame) -> dict[str, Any]:
    """The scores of some held-out runs. One is None where there is nothing to compare with."""
    truth, found = runs["simulated"], runs["emulated"]
    rmspe = float(np.sqrt(np.mean((found - truth) ** 2)))
    # A false alarm counts as much as a miss.
    counts = np.maximum(truth, found) * runs["volume_km3"] > THIN_MM
    spread = float(truth.std())
    within = found.between(truth / 2, truth * 2)[counts]
    return {
        "runs": int(runs["run"].nunique()),
        "max": float(truth.max()),
        "efc": 100 * float(truth.between(runs["lower"], runs["upper"]).mean()),
        "rmspe": rmspe,
        "mean_sd": float(runs["sd"].mean()),
        "ratio": rmspe / spread if spread > 0 else None,
        "within_2": 100 * float(within.mean()) if len(within) else None,
    }


def beside_truth(test: Training, predicted: Floats, fold: Ints | int) -> pd.DataFrame:
    """A table of predictions beside the truth, from the four parts of a Prediction per km³."""
    frames, predicted = [], np.maximum(predicted, 0)
    for i, (site, km) in enumerate(test.sites.items()):
        about = {
            "run": test.runs,
            "site": site,
            "fold": fold,
            **_subset_columns(km, test),
            "volume_km3": test.scenarios["volume_km3"],
            "height_km": test.scenarios["height_km"],
            "simulated": test.per_km3[:, i],
        }
        answers = dict(zip(("emulated", "sd", "lower", "upper"), predicted[..., i], strict=True))
        frames.append(pd.DataFrame({**about, **answers}))
    return pd.concat(frames, ignore_index=True)


def _subset_columns(site_km: tuple[float, float], test: Training) -> dict[str, Any]:
    """Only a steady wind tells which size leaves most at a site. Otherwise all are one subset."""
    if not test.scenarios.has_steady_wind:
        return {"subset": ALL, "dominant_phi": 0, "total_km": np.nan}
    found = subsets_at(site_km, test.scenarios, test.config)
    return {"subset": found.labels(), "dominant_phi": found.phi, "total_km": found.total_km}


def _compared_sites(runs: pd.DataFrame, sites: Sites) -> Compared:
    """From the rows of `beside_truth`, which come a site at a time."""
    volume, hit = runs["volume_km3"], runs["simulated"].between(runs["lower"], runs["upper"])

    def by_run(column: "pd.Series[Any]") -> NDArray[Any]:
        return column.to_numpy().reshape(len(sites), -1).T

    simulated_mm, emulated_mm = (by_run(runs[name] * volume) for name in ("simulated", "emulated"))
    return Compared(simulated_mm, emulated_mm, by_run(hit), np.array(list(sites.values()), float))


def compared_maps(model: Model, test: Training) -> Compared | None:
    """Maps beside the truth, for as many runs as memory allows, if the model has maps."""
    if model.why_no_maps or not test.maps:
        return None
    grid, maps_of = test.config.map_grid, test.maps.run_mm_per_km3
    test = test.first(max(5, _MAP_CELLS // grid.cells))
    mean, _, lower, upper = map(np.concatenate, zip(*model.maps(test.scenarios), strict=True))
    truth, volume = maps_of(test.runs), test.scenarios["volume_km3"][:, None]
    hit = (lower <= truth) & (truth <= upper)
    return Compared(truth * volume, mean * volume, hit, grid.centres_km, grid.shape[0])
