"""Fits the `physics` method, and sums its classes of grains into predictions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, TypeVar

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.config.config import Config, Sites
from ash3demu.config.planning import simulated_classes
from ash3demu.core.inputs import WIND_FILE
from ash3demu.core.scenarios import Scenarios
from ash3demu.emulators import base
from ash3demu.emulators.folds import dealt, held_out_groups
from ash3demu.emulators.options import Options
from ash3demu.emulators.physics.errors import (
    NO_WIDENING,
    Z95,
    Checked,
    Estimate,
    Widening,
    fit_widening,
    pooled,
    size_correlation,
)
from ash3demu.emulators.physics.evidence import Evidence, gather
from ash3demu.emulators.physics.prior import Probes, Survey
from ash3demu.emulators.physics.tails import size_shares
from ash3demu.errors import InputError
from ash3demu.formats.tree import Tree
from ash3demu.gp.committee import MEMBERS, Committee, fit_committee
from ash3demu.gp.gasp import Prediction
from ash3demu.gp.sparse import SparseGP
from ash3demu.parallel import in_parallel
from ash3demu.physics.fines import LEAST_FRACTION
from ash3demu.waiting import counted

LEAST_TRANSPORTS = 8
_CALIBRATION_CELLS, _CALIBRATION_SITES = 200_000, 5000  # for each fold
_PIECES_AT_ONCE, _LEAST_PIECE = 16, 32
_MOST_GAP = 0.4  # of the envelope, at the median of the thicker half
_UNTRAINED_MASS = 0.01
_SPARE = -1  # the fold of a few scenarios that no member sees
_MOST_SPARE = 40
_SPARE_FROM = 2000  # observations
_SPARE_FROM_GROUPS = 24
_VENT_CELLS = 1.0  # how far the vent's own widening reaches

_Piece = TypeVar("_Piece")


@dataclass(frozen=True)
class Physics(base.Model):
    """A sum over classes of grains, each the steady solution plus a learned correction."""

    config: Config
    sites: Sites
    committee: Committee
    correlation: float  # between the errors of neighbouring sizes
    widening: Widening
    sizes: tuple[int, int]  # the coarsest and the finest that it was trained on
    mapped: bool  # trained on maps, and so good anywhere on them

    follows_physics: ClassVar[bool] = True
    corrected: ClassVar[bool] = True

    @classmethod
    def why_not(cls, training: base.Training) -> str | None:
        """What puts a study outside the steady solution, if anything does."""
        config, kinds = training.config, int(training.scenarios.transports().max()) + 1
        extra = f" and extra inputs ({', '.join(config.extras)})" if config.extras else ""
        reasons = {
            f"it has a custom template{extra}": config.template is not None,
            "it has gridded weather": config.weather,
            "it has an umbrella": config.source == "umbrella",
            "its grid is in degrees": config.map_grid.degrees,
            "it has several pulses": config.pulses,
            "it stops at follow_h": config.follow_h,
            f"its runs have only {kinds} different winds and columns, and errors are judged on at "
            f"least {LEAST_TRANSPORTS}": kinds < LEAST_TRANSPORTS <= len(training.scenarios),
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    @classmethod
    def check(cls, training: base.Training) -> None:
        """Refuse a study that is outside the steady solution, and name a method for it."""
        if why := cls.why_not(training):
            scenarios = training.scenarios
            suits = {
                "field": training.maps and WIND_FILE not in training.varied,
                "advected": scenarios.has_steady_wind and not scenarios.has_own_classes,
                "raw": True,
            }
            instead = ", or --method ".join(name for name, does in suits.items() if does)
            raise InputError(
                f"This study is outside the physics method: {why}. Use --method {instead}."
            )

    @classmethod
    def fit(cls, training: base.Training, options: Options) -> Self:
        """Learn the correction to the steady solution, and then calibrate its error."""
        base.require_runs(len(training.scenarios), LEAST_TRANSPORTS)
        config, evidence = training.config, gather(training)
        fold = _folds(training, evidence)
        if not training.maps:
            _require_agreement(evidence)
        used = np.flatnonzero(fold[evidence.scenario] != _SPARE)
        committee, without = fit_committee(
            evidence.sums.take(used),
            fold[evidence.scenario[used]],
            groups=len(np.unique(evidence.scenario[used])),
            learn_mean=cls.corrected,
        )
        # With automatic bins, a run's last size stands for all of the finer ones, so they count.
        classes = training.scenarios.grain_classes(config.bins.sizes)
        run = classes.phi[classes.fraction >= LEAST_FRACTION]
        model = cls(
            config,
            training.sites,
            committee,
            correlation=size_correlation(evidence, without, fold),
            widening=NO_WIDENING,
            sizes=(int(np.floor(run.min())), int(np.ceil(run.max()))),
            mapped=training.maps is not None,
        )
        return model._calibrated(training, fold, without)

    def _calibrated(self, training: base.Training, fold: Ints, without: list[Committee]) -> Self:
        """By each member's errors on the fold that it left out."""
        alone = [replace(self, committee=member) for member in without]
        held = [(one, training.subset(fold == k)) for k, one in enumerate(alone)]
        checked = Checked.joined(one._checked(some) for one, some in held)
        winds = int(held_out_groups(training.scenarios, MEMBERS).max()) + 1
        widening = fit_widening(checked, len(fold), winds)
        if self.mapped:
            at_sites = Checked.joined(one._checked(some, on_maps=False) for one, some in held)
            widening = widening.matched_at_sites(at_sites).matched_at_vent(checked)
        if (fold == _SPARE).any():
            spare = training.subset(fold == _SPARE)
            widening = widening.for_mean(self._checked(spare), [m._checked(spare) for m in alone])
        return replace(self, widening=widening)

    def _checked(self, training: base.Training, on_maps: bool = True) -> Checked:
        """At the map's cells, or else at the sites."""
        if on_maps and (maps := training.maps):
            training = training.first(1 + _CALIBRATION_CELLS // self.config.map_grid.cells)
            probes, truth = self._cells, maps.run_mm_per_km3(training.runs)
        else:
            training = training.first(1 + _CALIBRATION_SITES // len(self.sites))
            probes, truth = self._points(self.sites), training.per_km3
        pieces = self._in_pieces(
            lambda some, _: self._estimate(self._survey(some, probes), probes)[0],
            training.scenarios,
            probes,
        )
        found = Estimate(*map(np.concatenate, zip(*pieces, strict=True)))
        unit_mm = training.scenarios.mm_per_cell(self.config.grid.cell_km)[:, None]
        return Checked.of(found, truth / unit_mm)

    @property
    def why_no_maps(self) -> str | None:
        """Without maps to learn from, it cannot be trusted away from the sites."""
        return None if self.mapped else "its runs were imported without maps"

    def at(self, scenarios: Scenarios, sites: Sites) -> base.Answer:
        """The deposit at any sites on the map, with the size that leaves most at each."""
        probes = self._points(sites)
        pieces, dominant_phi = zip(*self._in_pieces(self._field, scenarios, probes), strict=True)
        joined = Prediction(*map(np.concatenate, zip(*pieces, strict=True)))
        return base.Answer(joined, {"dominant_phi": np.concatenate(dominant_phi)})

    def maps(self, scenarios: Scenarios) -> Iterator[Prediction]:
        """The deposit in every cell of the map, a few scenarios at a time."""
        return (piece for piece, _ in self._in_pieces(self._field, scenarios, self._cells))

    @cached_property
    def _cells(self) -> Probes:
        return Probes.of_cells(self.config.map_grid)

    def _points(self, sites: Sites) -> Probes:
        return Probes.of_points(self.config.map_grid, np.array(list(sites.values())))

    def _in_pieces(
        self, work: Callable[[Scenarios, Probes], _Piece], scenarios: Scenarios, probes: Probes
    ) -> Iterator[_Piece]:
        step = probes.scenarios_at_once(len(self.config.bins.sizes))
        # A few costly scenarios are cut small too, or some cores would wait for the last piece.
        step = min(step, max(len(scenarios) // _PIECES_AT_ONCE, min(step // 3, _LEAST_PIECE), 1))
        starts = range(0, len(scenarios), step)
        for first in counted(range(0, len(starts), _PIECES_AT_ONCE), "groups of scenarios"):
            yield from in_parallel(
                lambda start: work(scenarios.take(slice(start, start + step)), probes),
                starts[first : first + _PIECES_AT_ONCE],
            )

    def _field(self, scenarios: Scenarios, probes: Probes) -> tuple[Prediction, Floats]:
        """A map that would hold more than was erupted is scaled down, and its sites with it."""
        survey = self._survey(scenarios, probes)
        found, dominant_phi = self._estimate(survey, probes)
        landed = np.ones(len(scenarios))
        if probes is self._cells:
            landed = found.share.sum(axis=1)
        elif self.mapped:
            # A site needs its whole map for this, so it is only done where the surplus can matter.
            rows = np.flatnonzero(survey.narrow_and_on_map())
            landed[rows] = list(self._landed(scenarios.take(rows)))
        share = found.share / np.maximum(landed, 1)[:, None]
        unit_mm = scenarios.mm_per_cell(self.config.grid.cell_km)[:, None]
        mean, sd = share * unit_mm, self.widening.sd(found) * unit_mm
        if not scenarios.has_own_classes:
            dominant_phi = dominant_phi.astype(int)
        return Prediction(mean, sd, mean - Z95 * sd, mean + Z95 * sd), dominant_phi

    def _landed(self, scenarios: Scenarios) -> Iterator[float]:
        """The share of each scenario's ash that its map holds, before any scaling."""
        step = self._cells.scenarios_at_once(len(self.config.bins.sizes))
        for start in range(0, len(scenarios), step):
            survey = self._survey(scenarios.take(slice(start, start + step)), self._cells)
            shares = size_shares(survey, self.committee, self._cells.cells[:, 0]).mean
            yield from survey.summed(shares).sum(axis=1)

    def _survey(self, scenarios: Scenarios, probes: Probes) -> Survey:
        classes = simulated_classes(self.config, scenarios).in_use()
        return Survey(self.config, scenarios, classes, probes.window)

    def _estimate(self, survey: Survey, probes: Probes) -> tuple[Estimate, Floats]:
        """Also the size that leaves most at each place."""
        phi = survey.classes.phi
        cells, where = np.unique(probes.cells, return_inverse=True)

        def by_size(values: Floats) -> Floats:
            """From (unit run, cell) to (scenario, size, place), weighted by each size's mass."""
            at_places = (values[:, where.reshape(probes.cells.shape)] * probes.mix).sum(axis=2)
            out = np.zeros((*phi.shape, len(probes.cells)))
            out[survey.scenario, survey.bin] = survey.fraction[:, None] * at_places
            return out

        mean, of_series, of_edges = map(by_size, size_shares(survey, self.committee, cells))
        edge_error = of_edges.sum(axis=1)  # the sizes' edges err alike
        error = pooled(of_series, phi, self.correlation) + edge_error
        near_sites = probes.nearness(np.array(list(self.sites.values())))
        near_vent = probes.nearness(np.zeros((1, 2)), _VENT_CELLS)
        found = Estimate(
            share=mean.sum(axis=1),
            error=error,
            on_edges=edge_error / (error + 1e-300),
            near_sites=np.broadcast_to(near_sites, error.shape),
            near_vent=np.broadcast_to(near_vent, error.shape),
        )
        return found, np.take_along_axis(phi, (mean + 1e-30 * of_series).argmax(axis=1), axis=1)

    def outside(self, scenarios: Scenarios) -> list[base.Outside]:
        """Scenarios with over 1% of their mass in sizes that no run had."""
        (first, last), classes = self.sizes, simulated_classes(self.config, scenarios)
        mass = (classes.fraction * ((classes.phi < first) | (classes.phi > last))).sum(axis=1)
        return [base.Outside(mass > _UNTRAINED_MASS, f"grain sizes ({first} to {last} phi)")]

    def to_tree(self) -> Tree:
        """Its GPs and their calibration."""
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
        """The model that `to_tree` was called on."""
        # Format 1's members each predict without a quarter of the runs, and so differ more.
        committee = {"spread_share": 0.5, **tree["committee"]}
        committee["members"] = [SparseGP(**gp) for _, gp in sorted(committee["members"].items())]
        committee["log_error"] = SparseGP(**committee["log_error"])
        coarsest, finest = tree["sizes"].tolist()
        errors = Committee(**committee), tree["correlation"], Widening.stored(tree["widening"])
        return cls(config, sites, *errors, (coarsest, finest), bool(tree["mapped"]))


class Prior(Physics):
    """The steady solution alone. The runs only set its error bars."""

    corrected = False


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
    """For each scenario, the member that leaves it out. Whole winds are left out together."""
    reached = np.unique(evidence.scenario)
    if (kinds := len(np.unique(training.scenarios.transports()[reached]))) < LEAST_TRANSPORTS:
        raise InputError(
            f"Too few runs to fit: ash reaches the sites in {kinds}, and the physics method "
            f"needs {LEAST_TRANSPORTS}. Add more, or use --method advected."
        )
    group = held_out_groups(training.scenarios, MEMBERS)
    if len(np.unique(group[reached])) < MEMBERS:  # each member must have errors to learn from
        group = training.scenarios.transports()
    # Scenarios whose ash reaches no place teach nothing, so they are dealt apart from the others.
    teaching, fold = np.isin(group, group[reached]), group % MEMBERS
    labels, group = np.unique(group[teaching], return_inverse=True)
    fold[teaching] = dealt(group, MEMBERS, seed=0)
    if len(labels) >= _SPARE_FROM_GROUPS and len(evidence.scenario) >= _SPARE_FROM:
        rank = np.random.default_rng(0).permutation(len(labels))[group]
        spare = rank < min(len(labels) // 8, _MOST_SPARE)
        fold[np.flatnonzero(teaching)[spare]] = _SPARE
    return fold
