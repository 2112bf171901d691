"""The coordinates that the sampler moves through, and the eruption at each point.

A point's first coordinates are slow, because they need the emulator: the wind profile's number,
and each other free input's prior quantile as a normal score. The rest are fast: the discrepancy's
three, and then the amount, wherever that only scales the deposit.
"""

import numpy as np
from scipy.special import ndtr

from ash3demu.arrays import Floats
from ash3demu.config.config import Config
from ash3demu.config.drawing import scenarios_at, varied_inputs
from ash3demu.config.library import Library
from ash3demu.core.inputs import ALL_AMOUNTS, WIND_FILE
from ash3demu.core.scenarios import Scenarios
from ash3demu.physics.sources import source_layer

_WIND_AXES = 8


class Coordinates:
    """Those of a config's free inputs, and of the discrepancy."""

    def __init__(self, config: Config, library: Library) -> None:
        self._config, self._library = config, library
        self.free = varied_inputs(config, library)
        self._amount = next((name for name in _scaling(config) if name in self.free), None)
        self.amounts = config.inputs[self._amount] if self._amount else None  # if it is fast
        self._scored = [name for name in self.free if name not in (WIND_FILE, self._amount)]
        self.profiles = max(len(library.drawn), 1)
        self.slow = 1 + len(self._scored)
        self.size = self.slow + (4 if self.amounts else 3)
        self._winds = _wind_axes(config, library)

    def start(self, count: int, rng: np.random.Generator) -> Floats:
        """Points to start from: slow coordinates from the prior, and fast ones near their best."""
        points = rng.standard_normal((count, self.size))
        points[:, 0] = rng.permutation(max(count, self.profiles))[:count] % self.profiles
        points[:, self.slow + 2 :] *= 0.1
        return points

    def scenarios(self, points: Floats, log_amount: Floats | None = None) -> Scenarios:
        """The eruption at each point. A fast amount is given over the prior's largest."""
        shares = dict(zip(self._scored, ndtr(points[:, 1 : self.slow].T), strict=True))
        shares[WIND_FILE] = (points[:, 0] + 0.5) / self.profiles
        if self._amount and self.amounts:
            factor = np.ones(len(points)) if log_amount is None else np.exp(log_amount)
            shares[self._amount] = self.amounts.share_below(factor * self.amounts.high)
        cube = np.column_stack([shares[name] for name in self.free])
        return scenarios_at(self._config, self._library, cube)

    def features(self, points: Floats) -> Floats:
        """Numbers in which the deposit is smooth, with a row for each point."""
        config, shares = self._config, ndtr(points[:, 1 : self.slow])
        found = [shares, self._winds[points[:, 0].astype(int)]]
        if "height_km" in self._scored and not config.by_particles:  # it moves by whole layers
            top = config.inputs["height_km"].at(shares[:, [self._scored.index("height_km")]])
            found.append(source_layer(top - config.ground_km, config.grid.layer_km).astype(float))
        return np.hstack(found)


def _scaling(config: Config) -> tuple[str, ...]:
    """The inputs to which thickness is in proportion. An umbrella spreads further with more ash."""
    linear = config.own_setup.linear if config.own_setup else config.source != "umbrella"
    return ALL_AMOUNTS if linear else ()


def _wind_axes(config: Config, library: Library) -> Floats:
    """For each profile, the principal components of its drift from each height."""
    if len(library.drawn) < 2:
        return np.zeros((1, 1))
    heights = np.linspace(config.ground_km, config.highest_km, 30)
    drift = np.array(
        [one.anomalies(heights)[:2].cumsum(axis=1) / np.arange(1, 31) for one in library.drawn]
    )
    drift = drift.reshape(len(drift), -1)
    left, sizes, _ = np.linalg.svd(drift - drift.mean(axis=0), full_matrices=False)
    return np.asarray((left * sizes)[:, : min(_WIND_AXES, len(drift) - 1)])
