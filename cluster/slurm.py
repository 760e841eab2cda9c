"""`covmodel run` with its workers as SLURM jobs, which are cancelled when it ends. Needs dask-jobqueue.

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
QUEUE_WAIT = "12h"


class Job(SLURMJob):
    async def close(self) -> None:
        await super().close()
        self.status = Status.closed  # or the cluster fails an assertion as it closes after an error


def new_keys(folder: Path) -> Security:
    """TLS, with a key for this run alone."""
    made, cert, key = Security.temporary(), folder / "cert.pem", folder / "key.pem"
    cert.write_text(made.tls_ca_file)
    key.write_text(made.tls_worker_key)
    made.tls_ca_file = made.tls_worker_cert = str(cert)
    made.tls_worker_key = str(key)
    return made


async def submit(cluster: SLURMCluster, jobs: int) -> None:
    """`scale` alone submits in the background, and the run would wait for jobs that sbatch has refused."""
    cluster.scale(jobs=jobs)
    await cluster


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, required=True, help="each is one worker")
    parser.add_argument("--cores", type=int, required=True, help="of each job")
    parser.add_argument("--memory", required=True, help="of each job, such as 32GB")
    parser.add_argument("--walltime", help="of each job, such as 02:00:00")
    parser.add_argument("--queue", help="the partition")
    parser.add_argument("--account")
    parser.add_argument("--interface", help="the network that joins this host and the nodes, such as ib0")
    parser.add_argument("run", nargs="+", help="after --, the arguments of `covmodel run`")
    options = vars(parser.parse_args())
    jobs, arguments = options.pop("jobs"), options.pop("run")
    if not shutil.which("sbatch"):
        parser.error("sbatch is not on the PATH. Run this where SLURM takes jobs.")

    wait = dask.config.get("covmodel.worker-wait", QUEUE_WAIT)
    with (
        dask.config.set(NO_HTTP_PAGES | {"covmodel.worker-wait": wait}),
        quiet_dask(),
        TemporaryDirectory(dir=".", prefix=".covmodel-keys-") as keys,  # jobs start in this folder
        SLURMCluster(
            **options,
            job_cls=Job,
            processes=1,
            security=new_keys(Path(".", Path(keys).name)),
            scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_extra_args=[*dask.config.get("jobqueue.slurm.worker-extra-args"), *NO_DASHBOARD],
            job_script_prologue=[
                *dask.config.get("jobqueue.slurm.job-script-prologue"),
                "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'",
            ],
        ) as cluster,
    ):
        try:
            cluster.sync(submit, cluster, jobs)
        except RuntimeError as refusal:
            sys.exit(f"error: SLURM refused a job. {refusal}")
        run_on(cluster, arguments)


if __name__ == "__main__":
    main()
