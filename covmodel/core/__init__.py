"""What every layer needs: arrays, statistics, kernels, devices and safe files."""
