"""One unit run, from its case to an outcome that is ready to store. Runs on any worker."""

from time import monotonic
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.config.config import Config
from ash3demu.config.domains import walls_are_near
from ash3demu.core.case import Case
from ash3demu.physics.arrival import Growth, growth_marks
from ash3demu.physics.landing import History
from ash3demu.simulators.base import Deadline, Flag, RunFailed, Simulator
from ash3demu.study.execution.tasks import Task
from ash3demu.study.store.database import pack
from ash3demu.study.store.times import pack_growth
from ash3demu.study.store.writing import Outcome
from ash3demu.version import __version__


class Worker(NamedTuple):
    """Runs a task on a simulator, and cuts its deposit down to what the study keeps."""

    simulator: Simulator
    config: Config
    timeout_s: float
    version: str = __version__  # the driver's, for a cluster's workers to compare

    def __call__(self, task: Task, cancel: Flag | None = None) -> Outcome:
        """Simulate the task's case. A failed run is an outcome too.

        One that outlasts the weather that it was given, while there is more, stays pending.
        """
        case, config = task.case, self.config
        if isinstance(case, str):
            return Outcome(task.unit, "failed", 0.0, case)
        deadline = Deadline.start(self.timeout_s, cancel)
        try:
            deposit = self.simulator.simulate(case, deadline)
        except RunFailed as failure:
            seconds = monotonic() - deadline.started
            return Outcome(task.unit, failure.status, seconds, str(failure), files=failure.files)
        aloft = deposit.aloft_km3 if deposit.stopped_early(case) else None
        cut_short = bool(aloft and case.stops_short)
        if case.own:  # all that is neither on the map nor off it, for whatever reason
            aloft, cut_short = max(round(1 - deposit.landed_km3 - deposit.outflow_km3, 9), 0), False
        if cut_short and task.more_weather:
            return Outcome(task.unit, "pending", None)
        thickness = case.grid.crop(deposit.thickness_mm, config.map_grid)
        rows, columns, weights = config.site_corners
        at_sites = (thickness[rows, columns] * weights).sum(axis=1)
        site_times = map_times = None
        if deposit.history:
            site_times, map_times = self._growth(case, deposit.history, at_sites, thickness)
        return Outcome(
            task.unit,
            "done",
            monotonic() - deadline.started,
            "\n".join(deposit.notes) or None,
            at_sites_mm=at_sites,
            packed_map=pack(thickness, "<f4"),
            site_times=site_times,
            map_times=map_times,
            simulated_h=deposit.simulated_h,
            aloft=aloft,
            cut_short=cut_short,
            walls_near=config.grid.has_extent and walls_are_near(case, config.site_grid),
            rings=case.rings,
        )

    def _growth(
        self, case: Case, history: History, at_sites_mm: Floats, map_mm: Floats
    ) -> tuple[bytes, bytes]:
        """When the ash landed at the sites and on the map, packed."""
        maps, hours = self.config.map_grid, case.eruption.pulse.start_h + np.r_[0, history.hours]
        noted = maps.overlap(history.grid)  # both hold the vent
        deposit, final_mm = history.grid.crop(history.deposit, noted), maps.crop(map_mm, noted)
        found = growth_marks(deposit.reshape(len(deposit), -1), final_mm.ravel())
        on_map = np.zeros((len(found), *maps.shape), np.uint8)
        maps.crop(on_map, noted)[:] = found.reshape(-1, *noted.shape)

        rows, columns, weights = self.config.site_corners
        rows, columns = rows + maps.south - noted.south, columns + maps.west - noted.west
        weights = weights * _within(rows, noted.shape[0]) * _within(columns, noted.shape[1])
        corners = deposit[:, rows % noted.shape[0], columns % noted.shape[1]]
        at_sites = growth_marks((corners * weights).sum(axis=-1), at_sites_mm)
        return pack_growth(Growth(hours, at_sites)), pack_growth(Growth(hours, on_map))


def _within(index: Ints, size: int) -> Floats:
    return ((index >= 0) & (index < size)).astype(float)
