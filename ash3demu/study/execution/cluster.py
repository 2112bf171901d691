"""Runs tasks on a Dask cluster. Results come back to this process, the study's one writer."""

import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Any
from uuid import uuid4

from distributed import Client, KilledWorker, get_worker

from ash3demu.config.sections import Slurm
from ash3demu.errors import Ash3demuError, InputError
from ash3demu.simulators.ash3d.scratch import remove_abandoned_scratch
from ash3demu.simulators.base import Cancelled, Simulator
from ash3demu.simulators.registry import get_simulator
from ash3demu.study.execution.tasks import Task
from ash3demu.study.execution.work import Worker
from ash3demu.study.store.writing import Outcome
from ash3demu.version import __version__

_CONNECT_S = 10
_POLL_S = 0.01
_COUNT_WORKERS_S = 2.0
_TASKS_PER_THREAD = 3

log = logging.getLogger(__name__)


class OnDask:
    """Runs tasks on the workers of a Dask client."""

    def __init__(self, client: Any, cancel: Event) -> None:
        self._client, self._cancel = client, cancel
        self.jobs = 0

    def find(self, name: str, binary: str | Path | None, template: str | None) -> Simulator:
        """The simulator as a worker has it, since this machine need not have Ash3d."""
        if not self._count_threads():
            log.info("Waiting for a worker to start.")
        found = self._client.submit(_find, __version__, name, binary, template, pure=False)
        while not found.done():
            if self._cancel.wait(_POLL_S):
                raise Ash3demuError("Stopped before any worker was ready.")
        self._count_threads()
        simulator: Simulator = _result(found)
        return simulator

    def run(self, worker: Worker, tasks: Iterable[Task]) -> Generator[list[Outcome], None, None]:
        """Do the tasks, a few for each thread at a time, and yield their outcomes as they come."""
        flying: dict[Any, int] = {}
        waiting, counted = iter(tasks), time.monotonic()
        try:
            while True:
                if time.monotonic() - counted > _COUNT_WORKERS_S:
                    self._count_threads()
                    counted = time.monotonic()
                stopping = self._cancel.is_set()
                room = _TASKS_PER_THREAD * max(self.jobs, 1) - len(flying)
                for task in islice(waiting, 0 if stopping else max(room, 0)):
                    key = f"ash3demu-{uuid4().hex}"
                    flying[self._client.submit(_work, key, worker, task, key=key)] = task.unit
                if ended := [future for future in flying if future.done()]:
                    yield self._outcomes({future: flying.pop(future) for future in ended})
                elif not flying:
                    return
                else:
                    time.sleep(_POLL_S)
                if stopping:
                    return
        finally:
            for future in flying:
                future.release()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Wait for a function's result from a worker. Any number of threads may do so."""
        future = self._client.submit(partial(function, *arguments), pure=False)
        try:
            return _result(future, self._cancel)
        except KilledWorker as error:
            raise _lost(error) from error

    def _outcomes(self, ended: dict[Any, int]) -> list[Outcome]:
        outcomes = []
        for future, unit in ended.items():
            try:
                outcomes.append(_result(future, self._cancel))
            except KilledWorker:
                outcomes.append(Outcome(unit, "failed", None, "workers kept dying during this run"))
            except Cancelled:
                pass
        return outcomes

    def _count_threads(self) -> int:
        try:
            threads = sum(self._client.nthreads().values())
        except Exception as error:  # Dask's errors for a lost connection share no other base
            raise _lost(error) from error
        if self.jobs and not threads:
            log.warning("No workers are left. Waiting for more.")
        self.jobs = int(threads)
        return self.jobs


def _result(future: Any, cancel: Event | None = None) -> Any:
    """A result whose worker has just died is computed again, which may need a long wait."""
    while True:
        try:
            return future.result(timeout=_CONNECT_S)
        except TimeoutError:
            if cancel and cancel.is_set():
                raise Cancelled from None
        except (Ash3demuError, KilledWorker, Cancelled):
            raise
        except Exception as error:
            raise _lost(error) from error


def _lost(error: Exception) -> Ash3demuError:
    return Ash3demuError(
        f"The cluster failed: {type(error).__name__}: {error}. Finished unit runs are kept."
    )


@contextmanager
def on_dask(where: str | Slurm, logs: Path, cancel: Event) -> Iterator[OnDask]:
    """Connect to a scheduler's address, or start a cluster on Slurm."""
    with ExitStack() as stack:
        try:
            if isinstance(where, str):
                target = where
            else:
                from ash3demu.study.execution.slurm import slurm_cluster

                target = stack.enter_context(slurm_cluster(where, logs))
            client = Client(target, timeout=_CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, RuntimeError) as error:
            what = (
                f"reach a Dask scheduler at {where}" if isinstance(where, str) else "start on Slurm"
            )
            raise InputError(f"Cannot {what}: {error}") from error
        yield OnDask(stack.enter_context(client), cancel)


# The rest runs on the workers.


@cache
def _prepare(version: str) -> None:
    if version != __version__:
        raise InputError(f"A worker has ash3demu {__version__}, and this is {version}.")
    remove_abandoned_scratch()


def _find(version: str, name: str, binary: str | Path | None, template: str | None) -> Simulator:
    _prepare(version)
    remove_abandoned_scratch()
    return get_simulator(name, binary=binary, template=template)


class _Dropped:
    """Set once nobody wants the task. Dask cannot interrupt a task, so it has to look."""

    def __init__(self, key: str) -> None:
        self._tasks, self._key = get_worker().state.tasks, key

    def is_set(self) -> bool:
        return self._key not in self._tasks or self._tasks[self._key].state == "cancelled"


def _work(key: str, worker: Worker, task: Task) -> Outcome | None:
    _prepare(worker.version)
    try:
        return worker(task, _Dropped(key))
    except Cancelled:
        return None
