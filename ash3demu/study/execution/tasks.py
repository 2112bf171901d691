"""Turns unit runs into tasks that carry all that a worker needs, weather included."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from ash3demu.config.planning import cases_to_run
from ash3demu.core.case import Case
from ash3demu.errors import InputError
from ash3demu.study.store import reading
from ash3demu.study.store.folder import Study


class Task(NamedTuple):
    """A case, with its unit run's number in the study."""

    unit: int
    case: Case | str  # or why its weather could not be read
    more_weather: bool = False  # whether the record may go on after what the case carries


def tasks_for(study: Study, units: Iterable[int], attempt: int = 0) -> Iterator[Task]:
    """These unit runs' tasks, each made when it is asked for. Later attempts get more weather."""
    config, library = study.config, study.library()
    scenarios = library.attached(config, study.scenarios())
    with study.reading() as db:
        cases = reading.read_cases(db)

    def tasks(run: int, pulse: int, some: list[int]) -> list[Task]:
        grains = [cases.grain_of(unit) for unit in some]
        try:
            for file in library.files.values():  # a batch can last for days
                file.verified()
            made, more_weather = cases_to_run(config, scenarios, run, pulse, grains, attempt)
        except InputError as error:
            return [Task(unit, f"its weather cannot be used: {error}") for unit in some]
        return [Task(unit, case, more_weather) for unit, case in zip(some, made, strict=True)]

    together = groupby(units, lambda unit: (int(cases.run[unit]), int(cases.pulse[unit])))
    return (task for shared, some in together for task in tasks(*shared, list(some)))
