"""Where to add runs: the better designs of Yang et al. (2020), section 4(d)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ash3demu.arrays import Floats, Ints
from ash3demu.config.config import Config
from ash3demu.config.planning import by_pulse
from ash3demu.core.inputs import AMOUNTS, WIND_FILE, WIND_INPUTS
from ash3demu.core.scenarios import Scenarios
from ash3demu.emulators.field.features import other_inputs, transport_features
from ash3demu.emulators.file import load_emulator
from ash3demu.emulators.subsets import subsets_at
from ash3demu.errors import InputError, one_of
from ash3demu.physics.puff import advected_distances
from ash3demu.study import design
from ash3demu.study.store.folder import Study, as_study

STRATEGIES = ("random", "even", "uncertain")
MAX_CHOSEN = 10_000
_REACH = 3.0  # times the site's distance: beyond that drift, runs are all alike


def extend(
    study: Study | str | Path,
    *,
    runs: int | None = None,
    seed: int | None = None,
    table: pd.DataFrame | str | Path | None = None,
    strategy: str = "random",
    weather: Sequence[str | Path] = (),
) -> int:
    """Add scenarios to a study, from a table or by one of STRATEGIES. Returns how many."""
    study, strategy = as_study(study), one_of(strategy, STRATEGIES, "strategy")
    if strategy == "random":
        return design.extend(study, runs=runs, seed=seed, table=table, weather=weather)
    if table is not None:
        raise InputError("A strategy draws its own scenarios, so leave out --from.")
    if runs is not None and runs > MAX_CHOSEN:
        raise InputError(f"A strategy adds at most the limit of {MAX_CHOSEN:,} runs at a time.")
    emulator = load_emulator(study.folder) if strategy == "uncertain" else None

    def pick(candidates: Scenarios, wanted: int) -> Ints:
        known, new = (transformed(s, study.config) for s in (study.scenarios(), candidates))
        scale = np.where(np.ptp(new, axis=0) > 0, np.ptp(new, axis=0), np.inf)
        doubt = emulator.per_km3(candidates).sd.mean(axis=1) if emulator else np.ones(len(new))
        return _farthest(known / scale, new / scale, doubt, wanted)

    return design.extend(
        study, runs=runs, seed=seed, chooser=design.Chooser(strategy, pick), weather=weather
    )


def transformed(scenarios: Scenarios, config: Config) -> Floats:
    """The dominant size at the first site, its advected distances, and the other inputs.

    With no one steady wind and column, they are the field method's features for the first pulse.
    """
    if not scenarios.has_steady_wind or config.pulses or scenarios.umbrella_kgs.any():
        first_pulse = next(iter(by_pulse(config, scenarios).values()))
        return transport_features(config, first_pulse, other_inputs(config, scenarios))
    site = next(iter(config.sites.values()))
    dominant = subsets_at(site, scenarios, config)
    seconds, east, north = dominant.fall
    distances = np.array(advected_distances(seconds, np.hypot(east, north)))
    reach = _REACH * max(float(np.hypot(*site)), config.grid.cell_km)
    heading = np.arctan2(east.sum(axis=1), north.sum(axis=1))
    others = (
        span.share_below(scenarios[name])
        for name, span in config.inputs.items()
        if name not in (*WIND_INPUTS, *AMOUNTS) and name in scenarios and not span.fixed
    )
    columns = [dominant.phi, *np.tanh(distances / reach)]
    if WIND_FILE in scenarios or not config.inputs["wind_from_deg"].fixed:
        columns += [np.sin(heading), np.cos(heading)]
    return np.column_stack([*columns, *others])


def _farthest(known: Floats, candidates: Floats, doubt: Floats, wanted: int) -> Ints:
    """Each in turn is the candidate with most doubt times distance from the runs so far."""
    gap, chosen = KDTree(known).query(candidates)[0], []
    worth = doubt + 1e-12
    for _ in range(wanted):
        best = int(((gap + 1e-12) * worth).argmax())
        chosen.append(best)
        gap = np.minimum(gap, np.linalg.norm(candidates - candidates[best], axis=1))
        worth[best] = 0
    return np.array(chosen)
