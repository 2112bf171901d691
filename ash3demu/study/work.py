"""One unit run, from its inputs to an outcome that is ready to store. Runs on any worker."""

from time import monotonic
from typing import NamedTuple

from ash3demu.physics.unit import UnitRun
from ash3demu.physics.walls import clear_of_walls
from ash3demu.simulators.base import Deadline, Flag, RunFailed, Simulator
from ash3demu.study.config import Config
from ash3demu.study.store import Outcome, pack
from ash3demu.version import __version__


class Task(NamedTuple):
    unit: int
    run: UnitRun


class Worker(NamedTuple):
    simulator: Simulator
    config: Config
    timeout_s: float
    version: str = __version__  # the driver's, for a cluster's workers to compare

    def __call__(self, task: Task, cancel: Flag | None = None) -> Outcome:
        run, maps = task.run, self.config.map_grid
        deadline = Deadline.start(self.timeout_s, cancel)
        try:
            deposit = self.simulator.simulate(run, deadline)
        except RunFailed as failure:
            seconds = monotonic() - deadline.started
            return Outcome(task.unit, failure.status, seconds, str(failure), files=failure.files)
        thickness = run.grid.crop(deposit.thickness_mm, maps)
        return Outcome(
            task.unit,
            "done",
            monotonic() - deadline.started,
            at_sites_mm=maps.interpolate(thickness, self.config.sites_km),
            packed_map=pack(thickness, "<f4"),
            simulated_h=deposit.simulated_h,
            walls_near=self.config.grid.x_km is not None
            and not run.grid.contains(clear_of_walls(run, self.config.site_grid)),
            rings=run.rings,
        )
