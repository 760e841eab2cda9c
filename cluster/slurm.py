"""Start `covmodel run` with its workers as SLURM jobs, which are cancelled when it ends. It needs dask-jobqueue.

python cluster/slurm.py --jobs 8 --cores 16 --memory 32GB -- counts.tsv.gz -o /shared/project/out

The scheduler runs in this process. Settings that are left out here come from Dask's jobqueue.yaml.
"""

import argparse
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.config
from dask_jobqueue import SLURMCluster
from dask_jobqueue.slurm import SLURMJob
from distributed import Security, Status
from handover import run_on

from covmodel.blocks.cluster import NO_HTTP_PAGES, quiet_dask

NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
QUEUE_WAIT = "12h"  # how long the first job may stay in the queue: overnight


class Job(SLURMJob):
    """A job that records that it has closed. Otherwise the cluster fails an assertion as it closes after an error."""

    async def close(self) -> None:
        """Cancel the job."""
        await super().close()
        self.status = Status.closed


def parse_arguments() -> argparse.Namespace:
    """Return the options on the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, required=True, help="number of jobs, each of which is one worker")
    parser.add_argument("--cores", type=int, required=True, help="cores of each job")
    parser.add_argument("--memory", required=True, help="memory of each job, such as 32GB")
    parser.add_argument("--walltime", help="time limit of each job, such as 02:00:00")
    parser.add_argument("--queue", help="the partition")
    parser.add_argument("--account", help="the account to charge")
    parser.add_argument("--interface", help="the network that joins this host and the nodes, such as ib0")
    parser.add_argument("run", nargs="+", help="after --, the arguments of `covmodel run`")
    options = parser.parse_args()
    if not shutil.which("sbatch"):
        parser.error("sbatch is not on the PATH. Run this where SLURM takes jobs.")
    return options


def new_keys(folder: Path) -> Security:
    """Make a TLS key for this run alone, and write it into a folder from which the jobs can read it."""
    security = Security.temporary()
    cert = folder / "cert.pem"
    key = folder / "key.pem"
    cert.write_text(security.tls_ca_file)
    key.write_text(security.tls_worker_key)
    security.tls_ca_file = str(cert)
    security.tls_worker_cert = str(cert)
    security.tls_worker_key = str(key)
    return security


def new_cluster(options: argparse.Namespace, key_folder: Path) -> SLURMCluster:
    """Start a scheduler that uses TLS and serves no pages. It has no jobs yet."""
    return SLURMCluster(
        cores=options.cores,
        memory=options.memory,
        walltime=options.walltime,
        queue=options.queue,
        account=options.account,
        interface=options.interface,
        job_cls=Job,
        processes=1,
        security=new_keys(key_folder),
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=[*dask.config.get("jobqueue.slurm.worker-extra-args"), *NO_DASHBOARD],
        job_script_prologue=[
            *dask.config.get("jobqueue.slurm.job-script-prologue"),
            "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'",
        ],
    )


async def submit(cluster: SLURMCluster, jobs: int) -> None:
    """Submit the jobs, and wait for sbatch's answers. After `scale` alone, the run would wait for refused jobs."""
    cluster.scale(jobs=jobs)
    await cluster


def main() -> None:
    """Submit the jobs, and run covmodel on them."""
    options = parse_arguments()
    wait = dask.config.get("covmodel.worker-wait", QUEUE_WAIT)
    with (
        dask.config.set(NO_HTTP_PAGES | {"covmodel.worker-wait": wait}),
        quiet_dask(),
        TemporaryDirectory(dir=".", prefix=".covmodel-keys-") as key_folder,
        # Jobs start in this folder, so a relative path reaches the keys wherever the nodes mount it.
        new_cluster(options, Path(Path(key_folder).name)) as cluster,
    ):
        try:
            cluster.sync(submit, cluster, options.jobs)
        except RuntimeError as refusal:
            sys.exit(f"error: SLURM refused a job. {refusal}")
        run_on(cluster, options.run)


if __name__ == "__main__":
    main()
