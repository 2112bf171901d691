"""The `physics` emulator: each size's steady solution, corrected by GPs. See docs/physics.md."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.emulators import base
from ash3demu.emulators.options import Options
from ash3demu.emulators.physics.errors import (
    NO_WIDENING,
    Z95,
    Widening,
    fit_widening,
    pooled,
    size_correlation,
)
from ash3demu.emulators.physics.evidence import Evidence, gather
from ash3demu.emulators.physics.prior import LIVE, Probes, Survey
from ash3demu.errors import InputError
from ash3demu.formats.tree import Tree
from ash3demu.gp.committee import MEMBERS, Committee, fit_committee
from ash3demu.gp.gasp import Prediction
from ash3demu.gp.sparse import SparseGP
from ash3demu.parallel import in_parallel
from ash3demu.physics.scenario import Scenarios, count, take
from ash3demu.physics.unit import mm_per_cell
from ash3demu.study.config import Config, Sites
from ash3demu.study.plan import simulated_fractions, transports

LEAST_TRANSPORTS = 8
_CALIBRATION_CELLS, _CALIBRATION_SITES = 200_000, 5000  # for each fold
_PIECES_AT_ONCE, _LEAST_PIECE = 16, 8
_MOST_GAP = 0.4  # of the envelope, at the median of the thicker half
_UNTRAINED_MASS = 0.01
_SPARE = -1  # the fold of a few scenarios that no member sees
_MOST_SPARE = 40
_SPARE_FROM = 2000  # observations


class Field(NamedTuple):
    """In mm per km³, shaped (scenario, place)."""

    mean: Floats
    sd: Floats
    dominant_phi: Ints  # the size that leaves most

    @property
    def prediction(self) -> Prediction:
        half = Z95 * self.sd
        return Prediction(self.mean, self.sd, self.mean - half, self.mean + half)


@dataclass(frozen=True)
class Physics:
    config: Config
    sites: Sites
    committee: Committee
    correlation: float  # between the errors of neighbouring sizes
    widening: Widening
    sizes: tuple[int, int]  # the coarsest and the finest that it was trained on
    mapped: bool  # trained on maps, and so good anywhere on them
    minor: float = 0.0  # a size with less than this share of a cell keeps its prior there

    options: ClassVar[tuple[str, ...]] = ()
    corrected: ClassVar[bool] = True

    @staticmethod
    def _objection(training: base.Training) -> str | None:
        """Why the method does not suit a study."""
        if training.config.template is not None:
            extra = ", ".join(training.config.extras)
            return "it has a custom template" + (f" and extra inputs ({extra})" if extra else "")
        kinds = int(transports(training.scenarios).max()) + 1
        if kinds < LEAST_TRANSPORTS <= count(training.scenarios):
            return (
                f"its runs have only {kinds} different winds and columns, and errors are judged "
                f"on at least {LEAST_TRANSPORTS}"
            )
        return None

    @classmethod
    def fit(cls, training: base.Training, options: Options) -> Self:
        if why := cls._objection(training):
            raise InputError(
                f"This study is outside the physics method: {why}. Use --method advected, or "
                "--method raw."
            )
        base.require_runs(count(training.scenarios), LEAST_TRANSPORTS)
        config, evidence = training.config, gather(training)
        fold = _folds(training, evidence)
        if training.study.imported:
            _require_agreement(evidence)
        used = np.flatnonzero(fold[evidence.scenario] != _SPARE)
        committee, without = fit_committee(
            evidence.sums.take(used),
            fold[evidence.scenario[used]],
            groups=len(np.unique(evidence.scenario[used])),
            learn_mean=cls.corrected,
        )
        run = config.bins.sizes[simulated_fractions(config, training.scenarios).any(axis=0)]
        model = cls(
            config,
            training.sites,
            committee,
            correlation=size_correlation(evidence, without, fold),
            widening=NO_WIDENING,
            sizes=(int(run[0]), int(run[-1])),
            mapped=not training.study.imported,
        )
        alone = [replace(model, committee=member) for member in without]
        held = [(one, training.subset(fold == k)) for k, one in enumerate(alone)]
        widening = fit_widening(np.hstack([one._checked(some) for one, some in held]), len(fold))
        if model.mapped:
            at_sites = np.hstack([one._checked(some, on_maps=False) for one, some in held])
            widening = widening.matched_at_sites(at_sites)
        if (fold == _SPARE).any():
            spare = training.subset(fold == _SPARE)
            widening = widening.for_mean(model._checked(spare), [m._checked(spare) for m in alone])
        return replace(model, widening=widening)

    def _checked(self, training: base.Training, on_maps: bool = True) -> Floats:
        """Rows of the mean, sd and truth, as shares of the ash, at cells or else at the sites."""
        if on_maps and self.mapped:
            training = training.first(1 + _CALIBRATION_CELLS // self.config.map_grid.cells)
            found, truth = _joined(self.maps(training.scenarios)), training.maps()
        else:
            training = training.first(1 + _CALIBRATION_SITES // len(self.sites))
            found, truth = self.at(training.scenarios, self.sites), training.per_km3
        unit = mm_per_cell(training.scenarios, self.config.grid.cell_km)[:, None]
        return np.array([(values / unit).ravel() for values in (found.mean, found.sd, truth)])

    def predict(self, scenarios: Scenarios) -> Prediction:
        return self.at(scenarios, self.sites).prediction

    def at(self, scenarios: Scenarios, sites: Sites) -> Field:
        probes = Probes.of_points(self.config.map_grid, np.array(list(sites.values())))
        return _joined(self._pieces(scenarios, probes))

    def maps(self, scenarios: Scenarios) -> Iterator[Field]:
        """A few scenarios at a time, with a place for each cell of the map."""
        return self._pieces(scenarios, Probes.of_cells(self.config.map_grid))

    def _pieces(self, scenarios: Scenarios, probes: Probes) -> Iterator[Field]:
        step = probes.scenarios_at_once(len(self.config.bins.sizes))
        step = min(step, max(count(scenarios) // _PIECES_AT_ONCE, _LEAST_PIECE))
        near = probes.nearness(np.array(list(self.sites.values())))
        starts = range(0, count(scenarios), step)
        for first in range(0, len(starts), _PIECES_AT_ONCE):
            yield from in_parallel(
                lambda start: self._field(
                    take(scenarios, slice(start, start + step)), probes, near
                ),
                starts[first : first + _PIECES_AT_ONCE],
            )

    def _field(self, scenarios: Scenarios, probes: Probes, nearness: Floats) -> Field:
        config, sizes = self.config, self.config.bins.sizes
        survey = Survey(config, scenarios, simulated_fractions(config, scenarios), probes.window)
        cells, where = np.unique(probes.cells, return_inverse=True)
        mean, sd = survey.prior[:, cells], survey.envelope[:, cells]
        least = self.minor * survey.summed(sd)[survey.scenario] / survey.fraction[:, None]
        minor = (sd > LIVE) & (sd <= least)
        unit, column = live = np.nonzero((sd > LIVE) & ~minor)
        sd[minor] *= self.committee.signal
        correction, error = self.committee.predict(survey.describe(unit, cells[column]))
        mean[live] = np.maximum(mean[live] + sd[live] * correction, 0)
        sd[live] *= error
        by_size = np.zeros((2, count(scenarios), len(sizes), len(probes.cells)))
        for out, values in zip(by_size, (mean, sd), strict=True):
            at_places = (values[:, where.reshape(probes.cells.shape)] * probes.mix).sum(axis=2)
            out[survey.scenario, survey.bin] = survey.fraction[:, None] * at_places
        total = by_size[0].sum(axis=1)
        spread = pooled(by_size[1], self.correlation) * self.widening.at(total, nearness)
        unit_mm = mm_per_cell(scenarios, config.grid.cell_km)[:, None]
        dominant = sizes[(by_size[0] + 1e-30 * by_size[1]).argmax(axis=1)]
        return Field(total * unit_mm, spread * unit_mm, dominant)

    def outside(self, scenarios: Scenarios) -> dict[str, Bools]:
        bins, (first, last) = self.config.bins.sizes, self.sizes
        if not (untrained := (bins < first) | (bins > last)).any():
            return {}
        mass = simulated_fractions(self.config, scenarios)[:, untrained].sum(axis=1)
        return {f"grain sizes ({first} to {last} phi)": mass > _UNTRAINED_MASS}

    def describe(self) -> list[str]:
        where = "anywhere on the grid" if self.mapped else "at the imported sites only"
        return [
            f"Trained on sizes from {self.sizes[0]} to {self.sizes[1]} phi. It predicts {where}."
        ]

    def to_tree(self) -> Tree:
        committee = dict(vars(self.committee))
        committee["members"] = {f"gp_{i}": vars(gp) for i, gp in enumerate(committee["members"])}
        committee["log_error"] = vars(committee["log_error"])
        return {
            "committee": committee,
            "correlation": self.correlation,
            "widening": self.widening._asdict(),
            "sizes": np.array(self.sizes),
            "mapped": int(self.mapped),
        }

    @classmethod
    def from_tree(cls, tree: Tree, config: Config, sites: Sites) -> Self:
        committee = dict(tree["committee"])
        committee["members"] = [SparseGP(**gp) for _, gp in sorted(committee["members"].items())]
        committee["log_error"] = SparseGP(**committee["log_error"])
        coarsest, finest = tree["sizes"].tolist()
        errors = Committee(**committee), tree["correlation"], Widening(**tree["widening"])
        return cls(config, sites, *errors, (coarsest, finest), bool(tree["mapped"]))


class Prior(Physics):
    """The steady solution alone. The runs only set its error bars."""

    corrected = False


def _joined(pieces: Iterable[Field]) -> Field:
    return Field(*map(np.concatenate, zip(*pieces, strict=True)))


def _require_agreement(evidence: Evidence) -> None:
    """Results in other units, or from another config, would be bent towards the wrong physics."""
    sums = evidence.sums
    if abs(gap := np.median(sums.y[sums.weight >= np.median(sums.weight)])) > _MOST_GAP:
        raise InputError(
            f"This study is outside the physics method: its thicknesses are far "
            f"{'above' if gap > 0 else 'below'} the steady solution's. Check their units and the "
            "config's fixed inputs, or use --method advected."
        )


def _folds(training: base.Training, evidence: Evidence) -> Ints:
    """For each scenario, the member that leaves it out. Shared unit runs stay together."""
    kind = transports(training.scenarios)
    reached = np.unique(kind[evidence.scenario])
    if len(reached) < LEAST_TRANSPORTS:
        raise InputError(
            f"Too few runs to fit: ash reaches the sites in {len(reached)}, and the physics method "
            f"needs {LEAST_TRANSPORTS}. Add more, or use --method advected."
        )
    fold = np.arange(kind.max() + 1)
    fold[reached] = np.random.default_rng(0).permutation(len(reached))
    spare = min(len(reached) // 8, _MOST_SPARE) * (len(evidence.scenario) >= _SPARE_FROM)
    is_spare = np.isin(kind, reached) & (fold[kind] < spare)
    return np.where(is_spare, _SPARE, fold[kind] % MEMBERS)
