"""Where the simulator's runs happen: on this machine's cores, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, cast

from joblib import cpu_count

from ash3demu.config.config import Config
from ash3demu.config.loading import load_cluster
from ash3demu.engine.execution import Workers
from ash3demu.errors import InputError
from ash3demu.study.execution.run import executor_for

if TYPE_CHECKING:
    from ash3demu.study.execution.cluster import OnDask

_THREADS_PER_CORE, _MOST_THREADS = 2, 256  # on a cluster, so that a core always has work waiting


@contextmanager
def workers_for(
    config: Config, jobs: int | None, scheduler: str | None, cluster: str | Path | None
) -> Iterator[Workers]:
    """So many cores here, a Dask scheduler's workers, or Slurm jobs by a file's `cluster`."""
    if sum(map(bool, (jobs, scheduler, cluster))) > 1:
        raise InputError("Choose one of -j, --scheduler and --cluster.")
    slurm = load_cluster(config, Path(cluster)) if cluster else None
    if not (remote := scheduler or slurm):
        yield Workers(jobs or cpu_count())
        return
    with executor_for(Path(), remote, None, Event()) as executor:
        dask = cast("OnDask", executor)
        dask.find("builtin", None, None)  # waits for a worker, and checks its version
        cores = slurm.jobs * slurm.cores if slurm else dask.jobs
        yield Workers(min(_THREADS_PER_CORE * cores, _MOST_THREADS), dask.call)
