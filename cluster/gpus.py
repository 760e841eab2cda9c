"""Run covmodel with one worker for each GPU of this machine, or for each in CUDA_VISIBLE_DEVICES.

python cluster/gpus.py counts.tsv.gz -o OUT

The first word may name another command than `run`, such as `call`. It needs dask-cuda.
"""

import sys

from dask.system import cpu_count
from dask_cuda import LocalCUDACluster
from dask_cuda.utils import get_n_gpus
from handover import run_on

from covmodel.blocks.cluster import private_cluster

if __name__ == "__main__":
    # Reading, compressing and writing stay on the host, so the workers share all its cores.
    threads = max(1, cpu_count() // get_n_gpus())
    preload = ["covmodel.blocks.dask_cuda_preload"]
    with private_cluster(LocalCUDACluster, threads_per_worker=threads, preload=preload) as cluster:
        run_on(cluster, [*sys.argv[1:], "--device", "gpu"])
