"""Runs what a study is missing."""

import logging
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from threading import Event
from typing import Protocol

from ash3demu.config.loading import load_cluster
from ash3demu.config.sections import Slurm
from ash3demu.errors import Ash3demuError, InputError
from ash3demu.formats.study_files import RESULTS
from ash3demu.simulators.ash3d.scratch import remove_abandoned_scratch
from ash3demu.simulators.base import Identity, Simulator
from ash3demu.study.execution.local import OnThisMachine
from ash3demu.study.execution.tasks import Task, tasks_for
from ash3demu.study.execution.work import Worker
from ash3demu.study.store import reading, writing
from ash3demu.study.store.folder import Study, as_study
from ash3demu.study.store.harvest import harvest
from ash3demu.study.store.status import Status, status

TIMEOUT_S = 6 * 3600.0
STOP_AFTER = 25  # unit runs in a row with no result

log = logging.getLogger(__name__)


class Executor(Protocol):
    """Where unit runs happen."""

    jobs: int

    def find(self, name: str, binary: str | Path | None, template: str | None) -> Simulator:
        """The simulator, as the machines that will run it have it."""

    def run(
        self, worker: Worker, tasks: Iterable[Task]
    ) -> Generator[list[writing.Outcome], None, None]:
        """Do the tasks, and yield their outcomes as they come."""


def run(
    study: Study | str | Path,
    *,
    jobs: int | None = None,
    simulator: str | None = None,
    ash3d: str | Path | None = None,
    scheduler: str | None = None,
    cluster: str | Path | None = None,
    local: bool = False,
    weather: Sequence[str | Path] = (),
    timeout_s: float = TIMEOUT_S,
    retry_unfinished: bool = False,
    allow_mixed: bool = False,
    progress: Callable[[int, int], None] | None = None,
    cancel: Event | None = None,
) -> Status:
    """Run the pending and failed unit runs, then write results.csv.

    `weather` names the files or folders that the study's gridded weather has moved to.
    `progress` gets the numbers ended and wanted. Setting `cancel` stops the batch cleanly.
    """
    study, cancel, gave_up = as_study(study), cancel or Event(), None
    if sum(map(bool, (scheduler, cluster, local))) > 1:
        raise InputError("Choose one of --scheduler, --cluster and --local.")
    slurm = load_cluster(study.config, Path(cluster)) if cluster else study.config.cluster
    remote = None if local else scheduler or slurm
    if remote and jobs:
        raise InputError("-j counts this machine's cores. Leave it out, or pass --local.")
    with study.locked():
        study.prepare()
        remove_abandoned_scratch()
        missing = missing_units(study, retry_unfinished)
        if missing or weather:
            study.find_weather(weather)
        if missing:
            with executor_for(study.folder, remote, jobs, cancel) as executor:
                chosen = choose_simulator(study, executor, simulator, ash3d, allow_mixed)
                worker = Worker(chosen, study.config, timeout_s)
                gave_up = _run_batch(study, executor, worker, missing, progress, cancel)
        elif (simulator or ash3d) and not remote:  # or the results would pass for that one's
            choose_simulator(study, OnThisMachine(1), simulator, ash3d, allow_mixed)
        harvest(study)
    if gave_up:
        raise Ash3demuError(
            f"Stopped early, because {STOP_AFTER} unit runs in a row gave no result. The last: "
            f"{gave_up}. `status` lists the reasons, and `export` writes a run out to debug."
        )
    return status(study)


def executor_for(
    logs: Path, remote: str | Slurm | None, jobs: int | None, cancel: Event
) -> AbstractContextManager[Executor]:
    """This machine, a Dask scheduler by its address, or Slurm."""
    if remote is None:
        return nullcontext(OnThisMachine(jobs, cancel))
    needed = ["distributed"] if isinstance(remote, str) else ["dask_jobqueue", "cryptography"]
    if not all(map(find_spec, needed)):
        raise InputError(
            "Running on a cluster needs Dask: install the `cluster` extra, '.[cluster]'."
        )
    from ash3demu.study.execution.cluster import on_dask

    return on_dask(remote, logs, cancel)


def missing_units(study: Study, retry_unfinished: bool) -> list[int]:
    """The unit runs to do. Pending ones come first, so that failing ones cannot hold them back."""
    if study.imported:
        raise InputError(f"{study.folder} holds imported results, so it has nothing to run.")
    with study.reading() as db:
        wanted = ["pending", "failed", "unfinished"] if retry_unfinished else ["pending", "failed"]
        return reading.units_with(db, *wanted)


def choose_simulator(
    study: Study, executor: Executor, name: str | None, binary: str | Path | None, allow_mixed: bool
) -> Simulator:
    """The simulator asked for, unless it is not the one that made the results so far."""
    config = study.config
    name = name or config.simulator
    if config.own_setup and name == "builtin":
        raise InputError(
            "The built-in simulator cannot run your own set-up, from `init`. Use real Ash3d."
        )
    with study.reading() as db:
        earlier = list(reading.producers(db))
    if earlier and not allow_mixed and name not in {identity.name for identity in earlier}:
        raise _mixing(earlier[0], name, f"pass --simulator {earlier[0].name}")
    chosen = executor.find(name, binary, config.template)
    if earlier and not allow_mixed and chosen.identity not in earlier:
        raise _mixing(earlier[0], "another build, " + describe(chosen.identity), "use that one")
    return chosen


def describe(identity: Identity) -> str:
    """A simulator's name, with the start of its checksum or its scheme."""
    return (
        f"{identity.name} ({identity.build[:19] if identity.name == 'ash3d' else identity.build})"
    )


def _mixing(earlier: Identity, now: str, remedy: str) -> InputError:
    return InputError(
        f"This study's results came from the simulator {describe(earlier)}, and this would use "
        f"{now}. To go on as before, {remedy}. Otherwise design a new study, or pass --allow-mixed."
    )


def _outcomes(
    study: Study, executor: Executor, worker: Worker, units: list[int], cancel: Event
) -> Generator[list[writing.Outcome], None, None]:
    """The outcomes as they come. A run that outlasts its cut of the weather gets a longer one."""
    for attempt in count():
        again: list[int] = []
        with closing(executor.run(worker, tasks_for(study, units, attempt))) as results:
            for outcomes in results:
                again += (outcome.unit for outcome in outcomes if outcome.status == "pending")
                if ended := [outcome for outcome in outcomes if outcome.status != "pending"]:
                    yield ended
        if cancel.is_set() or not (units := sorted(again)):
            return


def _run_batch(
    study: Study,
    executor: Executor,
    worker: Worker,
    missing: list[int],
    progress: Callable[[int, int], None] | None,
    cancel: Event,
) -> str | None:
    """Returns the last failure's reason if the batch was stopped for failing."""
    identity, jobs = worker.simulator.identity, max(executor.jobs, 1)
    log.info(
        "Running %s unit runs with %s, %d at a time.", f"{len(missing):,}", describe(identity), jobs
    )
    with study.writing() as db:
        batch = writing.start_batch(db, identity, jobs)
    ended, in_a_row, gave_up = 0, 0, None
    with closing(_outcomes(study, executor, worker, missing, cancel)) as results:
        for outcomes in results:
            # Only the first time, so as to spare what `harvest` writes while the batch goes on.
            with study.writing() if ended else study.outdating(RESULTS) as db:
                writing.record(db, batch, outcomes)
            for outcome in outcomes:
                ended += 1
                in_a_row = 0 if outcome.status == "done" else in_a_row + 1
                if in_a_row >= STOP_AFTER and ended < len(missing):
                    gave_up = outcome.reason
                    cancel.set()
            if progress and ended:
                progress(ended, len(missing))
    return gave_up
