"""What every layer needs: arrays, statistics, kernels, devices, threads, safe files and the log."""
