"""Runs a solver's tasks on some workers, and checks every result before it is used."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from operator import call
from typing import Any, NamedTuple

import numpy as np
from joblib import cpu_count

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.core.scenarios import Scenarios
from ash3demu.engine.results import BUDGET, LANDED, SITE_THICKNESS, THICKNESS, Request, Results
from ash3demu.errors import Ash3demuError
from ash3demu.simulators.base import RunFailed

Call = Callable[..., Any]  # is given a function and its arguments, and has a worker call it

_BUDGET_ROUNDING = 3e-3  # a grid solver stops with up to 0.1% aloft
_MAP_EXCESS = 0.05  # a Gaussian beside a pole, or far out on a flat map, is this far from its mass


@dataclass(frozen=True)
class Workers:
    """Each of so many threads prepares some runs, has them done by `call`, and adds them up."""

    threads: int = field(default_factory=cpu_count)
    call: Call = call


class Task(NamedTuple):
    """Some scenarios, and how to get their named arrays. That may raise RunFailed."""

    rows: Ints
    arrays: Callable[[Call], dict[str, Floats]]


def execute(
    tasks: Iterable[Task], scenarios: Scenarios, request: Request, workers: Workers
) -> Iterator[Results]:
    """The tasks' results in their order. Only a few wait at a time, so memory stays flat."""
    areas_km2 = request.grid and request.grid.areas_km2.astype("f4").ravel()
    deposit_km3 = scenarios["volume_km3"] * scenarios.bulking

    def run(task: Task) -> Results:
        try:
            arrays = task.arrays(workers.call)
        except RunFailed as failure:
            raise _failure(scenarios, int(task.rows[0]), str(failure)) from None
        for broken, fault in _faults(arrays, areas_km2, deposit_km3[task.rows]):
            if broken.any():
                raise _failure(scenarios, int(task.rows[broken.argmax()]), fault)
        return Results(task.rows, arrays)

    pool, waiting = ThreadPoolExecutor(workers.threads), deque[Future[Results]]()
    try:
        for task in tasks:
            waiting.append(pool.submit(run, task))
            if len(waiting) > 2 * workers.threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _faults(
    arrays: dict[str, Floats], areas_km2: Floats | None, deposit_km3: Floats
) -> Iterator[tuple[Bools, str]]:
    for name in arrays.keys() & {THICKNESS, SITE_THICKNESS}:
        is_valid = (arrays[name].min(axis=1) >= 0) & (arrays[name].max(axis=1) < np.inf)
        yield ~is_valid, "the deposit holds NaN, infinite or negative values"
    whole = np.sum([arrays[name] for name in BUDGET], axis=0)
    yield ~(abs(whole - 1) <= _BUDGET_ROUNDING), "its mass budget does not add up"
    if THICKNESS in arrays and areas_km2 is not None:
        mapped = np.einsum("sc,c", arrays[THICKNESS], areas_km2) / (1e6 * deposit_km3)
        excess = mapped - arrays[LANDED] * (1 + _MAP_EXCESS)
        yield excess > _BUDGET_ROUNDING, "the map holds more ash than landed"


def _failure(scenarios: Scenarios, row: int, reason: str) -> Ash3demuError:
    table = scenarios.take(slice(row, row + 1)).table()
    inputs = ", ".join(f"{name} {values[0]}" for name, values in table.items())
    return Ash3demuError(f"A scenario could not be simulated: {reason}. Its inputs: {inputs}.")
