"""One unit run, from its case to an outcome that is ready to store. Runs on any worker."""

from time import monotonic
from typing import NamedTuple

from ash3demu.core.case import Case
from ash3demu.simulators.base import Deadline, Flag, RunFailed, Simulator
from ash3demu.study.setup.config import Config
from ash3demu.study.store.database import pack
from ash3demu.study.store.writing import Outcome
from ash3demu.version import __version__


class Task(NamedTuple):
    """A case, with its unit run's number in the study."""

    unit: int
    case: Case


class Worker(NamedTuple):
    """Runs a task on a simulator, and cuts its deposit down to what the study keeps."""

    simulator: Simulator
    config: Config
    timeout_s: float
    version: str = __version__  # the driver's, for a cluster's workers to compare

    def __call__(self, task: Task, cancel: Flag | None = None) -> Outcome:
        """Simulate the task's case. A failed run is an outcome too."""
        case, maps = task.case, self.config.map_grid
        deadline = Deadline.start(self.timeout_s, cancel)
        try:
            deposit = self.simulator.simulate(case, deadline)
        except RunFailed as failure:
            seconds = monotonic() - deadline.started
            return Outcome(task.unit, failure.status, seconds, str(failure), files=failure.files)
        thickness = case.grid.crop(deposit.thickness_mm, maps)
        return Outcome(
            task.unit,
            "done",
            monotonic() - deadline.started,
            at_sites_mm=maps.interpolate(thickness, self.config.sites_km),
            packed_map=pack(thickness, "<f4"),
            simulated_h=deposit.simulated_h,
            walls_near=self.config.grid.x_km is not None
            and not case.grid.contains(case.clear_of_walls(self.config.site_grid)),
            rings=case.rings,
        )
