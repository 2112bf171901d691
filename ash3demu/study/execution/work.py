"""One unit run, from its case to an outcome that is ready to store. Runs on any worker."""

from time import monotonic
from typing import NamedTuple

from ash3demu.config.config import Config
from ash3demu.config.domains import walls_are_near
from ash3demu.engine.unit_runs import run_unit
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
            run = run_unit(self.simulator, case, deadline, config.map_grid, config.site_corners)
        except RunFailed as failure:
            seconds = monotonic() - deadline.started
            return Outcome(task.unit, failure.status, seconds, str(failure), files=failure.files)
        if run.cut_short and task.more_weather:
            return Outcome(task.unit, "pending", None)
        return Outcome(
            task.unit,
            "done",
            monotonic() - deadline.started,
            "\n".join(run.deposit.notes) or None,
            at_sites_mm=run.at_sites_mm,
            packed_map=pack(run.deposit.thickness_mm, "<f4"),
            site_times=pack_growth(run.growth_at_sites) if run.growth_at_sites else None,
            map_times=pack_growth(run.growth_on_map) if run.growth_on_map else None,
            simulated_h=run.deposit.simulated_h,
            aloft=run.aloft,
            cut_short=run.cut_short,
            walls_near=config.grid.has_extent and walls_are_near(case, config.site_grid),
            rings=case.rings,
        )
