"""Run covmodel with its workers as SLURM jobs, which are cancelled when it ends. It needs dask-jobqueue.

python cluster/slurm.py --jobs 8 --cores 16 --memory 32GB --interface ib0 -- run counts.tsv.gz -o /shared/project/out

The scheduler runs in this process. Settings that are left out here come from Dask's jobqueue.yaml.
"""

import argparse
import asyncio
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import dask.config
import psutil
from dask_jobqueue import SLURMCluster
from dask_jobqueue.slurm import SLURMJob
from distributed import Security, Status
from distributed.comm import get_address_host
from handover import COMMANDS, run_on

from covmodel import cli
from covmodel.blocks.cluster import NO_HTTP_PAGES, NO_MORE_WORKERS, quiet_dask, signals_blocked

NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
NO_PAGES = "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"
# A program that prints the address from which its host reaches another.
OWN_ADDRESS = "import sys; from distributed.utils import get_ip; print(get_ip(sys.argv[1]))"
QUEUE_WAIT = "12h"  # how long the jobs may stay in the queue: overnight
# While there is no worker, SLURM is asked about the jobs, ever more seldom. By judgement, no site will mind that.
FIRST_PAUSE_SECONDS = 2
LONGEST_PAUSE_SECONDS = 60


class Job(SLURMJob):
    """A job whose worker serves no pages, and listens on one network."""

    def __init__(self, scheduler: str, name: str, **options: Any) -> None:
        prologue = [*dask.config.get("jobqueue.slurm.job-script-prologue"), NO_PAGES]
        arguments = [*dask.config.get("jobqueue.slurm.worker-extra-args"), *NO_DASHBOARD]
        if not options["interface"]:
            python = dask.config.get("jobqueue.slurm.python") or sys.executable
            prologue.append(f"address=$({python} -c '{OWN_ADDRESS}' '{get_address_host(scheduler)}') || exit 1")
            arguments += ["--host", '"$address"']
        super().__init__(scheduler, name, job_script_prologue=prologue, worker_extra_args=arguments, **options)

    async def close(self) -> None:
        """Cancel the job, and record that. Otherwise the cluster fails an assertion as it closes after an error."""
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
    network = parser.add_mutually_exclusive_group()
    network.add_argument("--interface", help="the network to listen on, if it has this name on all hosts, such as ib0")
    network.add_argument("--host", help="or else the address of this host on which the nodes can reach it")
    parser.add_argument("command", nargs="+", help=f"after --, one of {', '.join(COMMANDS)}, with its arguments")
    options = parser.parse_args()
    if min(options.jobs, options.cores) < 1:
        parser.error("--jobs and --cores must be 1 or more.")
    # Left to itself, Dask would listen on every network of this host, and a login node is often on the internet.
    if not (options.interface or options.host or dask.config.get("jobqueue.slurm.interface")):
        parser.error(f"Say where to listen, with --interface or --host. This host has {networks()}.")
    if not shutil.which("sbatch"):
        parser.error("sbatch is not on the PATH. Run this where SLURM takes jobs.")
    return options


def networks() -> str:
    """Return this host's interfaces, each with its first address."""
    return ", ".join(f"{name} ({addresses[0].address})" for name, addresses in psutil.net_if_addrs().items())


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
    host = {"host": options.host} if options.host else {}
    try:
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
            scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0", **host},
        )
    except ValueError as error:
        sys.exit(f"error: {error}")
    except RuntimeError as error:
        sys.exit(f"error: {error} Check --interface or --host. This host has {networks()}.")


async def submit(cluster: SLURMCluster, jobs: int) -> list[str]:
    """Submit the jobs, and return their ids. After `scale` alone, the run would wait for jobs that were refused."""
    cluster.scale(jobs=jobs)
    await asyncio.shield(cluster)  # if Ctrl-C cancelled this, the cluster would never learn the ids of its jobs
    return sorted(job.job_id for job in cluster.workers.values())


def have_ended(job_ids: list[str]) -> bool:
    """Return whether SLURM says that none of the jobs waits or runs. If it does not answer, they may."""
    # Such variables as SQUEUE_STATES would hide some jobs.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    command = ["squeue", "--me", "--all", "--noheader", "--format=%A"]
    answer = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    return answer.returncode == 0 and set(job_ids).isdisjoint(answer.stdout.split())


def watch_jobs(cluster: SLURMCluster, job_ids: list[str]) -> None:
    """Tell the run once all the jobs have ended. It would otherwise wait for hours, as for jobs in the queue."""
    pause = FIRST_PAUSE_SECONDS
    while cluster.status == Status.running:
        if cluster.scheduler_info["workers"]:
            pause = FIRST_PAUSE_SECONDS
        elif have_ended(job_ids):
            reason = (
                f"All SLURM jobs have ended ({', '.join(job_ids)}): they reached their time limit, were cancelled, or "
                f"failed. Their logs, such as slurm-{job_ids[0]}.out, say which. `run` can go on with --resume."
            )
            cluster.loop.add_callback(cluster.scheduler.set_metadata, keys=[NO_MORE_WORKERS], value=reason)
            return
        else:
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
        time.sleep(pause)


def main() -> None:
    """Submit the jobs, and run covmodel on them."""
    # Importing dask-jobqueue has made Ctrl-C exit with the status 0, as if the run had succeeded.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    options = parse_arguments()
    wait = dask.config.get("covmodel.worker-wait", QUEUE_WAIT)
    cli.set_up_process()  # from here on, SIGTERM cancels the jobs as Ctrl-C does
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(NO_HTTP_PAGES | {"covmodel.worker-wait": wait}))
        stack.enter_context(quiet_dask())
        key_folder = stack.enter_context(TemporaryDirectory(dir=".", prefix=".covmodel-keys-"))
        # If Ctrl-C reached sbatch, it could end before it has told the id of a job, and nobody would cancel that.
        with signals_blocked():
            # Jobs start in this folder, so a relative path reaches the keys wherever the nodes mount it.
            cluster = stack.enter_context(new_cluster(options, Path(Path(key_folder).name)))
        try:
            job_ids = cluster.sync(submit, cluster, options.jobs)
        except RuntimeError as refusal:
            _, _, sbatchs_words = str(refusal).rpartition("stderr:")
            sys.exit(f"error: SLURM refused a job.\n{sbatchs_words.strip()}")
        Thread(target=watch_jobs, args=[cluster, job_ids], daemon=True).start()
        run_on(cluster, options.command)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(cli.SIGNAL_STATUS + signal.SIGINT)
