"""Starts Dask workers as Slurm jobs."""

import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dask_jobqueue import SLURMCluster
from dask_jobqueue.slurm import SLURMJob
from distributed import Security

from ash3demu.config.sections import Slurm
from ash3demu.errors import InputError


class _Job(SLURMJob):  # type: ignore[misc]
    """Takes its keys from the job script, and not from files on a shared disk."""

    def __init__(self, *arguments: Any, security: Any = None, **options: Any) -> None:
        super().__init__(*arguments, **options)


@contextmanager
def slurm_cluster(slurm: Slurm, logs: Path) -> Iterator[Any]:
    """Submit Dask workers to Slurm, and cancel them at the end.

    Whoever reaches a Dask scheduler can run code on it, so ours requires a fresh key.
    """
    if shutil.which("sbatch") is None:
        raise InputError(
            "The config has a `cluster` section, but Slurm's sbatch is not on PATH. Run this on "
            "the cluster, or pass --local."
        )
    security = Security.temporary()  # type: ignore[no-untyped-call]
    keys = {
        "CA_FILE": security.tls_ca_file,
        "WORKER__CERT": security.tls_worker_cert,
        "WORKER__KEY": security.tls_worker_key,
    }
    exports = [f"export DASK_DISTRIBUTED__COMM__TLS__{k}={shlex.quote(v)}" for k, v in keys.items()]
    output = shlex.quote(str(logs.absolute() / "slurm-%j.log")) if slurm.logs else "/dev/null"
    with (
        SLURMCluster(
            job_cls=_Job,
            job_name="ash3demu",
            cores=slurm.cores,
            processes=1,
            memory=f"{slurm.memory_gb:g}GB",
            walltime=f"{round(60 * slurm.walltime_h)}",
            queue=slurm.queue,
            account=slurm.account,
            interface=slurm.interface,
            python=slurm.python and shlex.quote(slurm.python),
            job_script_prologue=[*slurm.setup, *exports],
            job_extra_directives=[f"--output={output}", *slurm.directives],
            worker_extra_args=["--no-dashboard"],
            security=security,
            shared_temp_directory=tempfile.gettempdir(),  # for its own, private key files
            scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
    ):
        # Dask would only log a refusal, and wait for ever.
        trial = subprocess.run(
            ["sbatch", "--test-only"], input=cluster.job_script(), capture_output=True, text=True
        )
        if trial.returncode:
            said = " ".join(trial.stderr.strip().splitlines()[-2:])
            raise InputError(f"Slurm refuses the jobs of the `cluster` section: {said}")
        # Adapting between equal ends replaces the jobs that reach their wall time.
        cluster.adapt(minimum_jobs=slurm.jobs, maximum_jobs=slurm.jobs)
        yield cluster
