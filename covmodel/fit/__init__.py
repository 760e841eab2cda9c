"""The fit: a start, then EM sweeps that map and reduce over blocks.

Read `schedule` for the steps of `run`, `call` and `update`, then `sweep` for what one step does.
The modules named `block_*` and `pca_tasks` run on the workers, and the others on the driver.
"""
