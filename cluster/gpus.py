"""Start `covmodel run` with one worker for each GPU of this machine, or for each in CUDA_VISIBLE_DEVICES.

python cluster/gpus.py counts.tsv.gz -o OUT

It needs dask-cuda.
"""

import sys

from dask_cuda import LocalCUDACluster
from handover import run_on

from covmodel.blocks.cluster import private_cluster

if __name__ == "__main__":
    with private_cluster(LocalCUDACluster) as cluster:
        run_on(cluster, ["--device", "gpu", *sys.argv[1:]])
