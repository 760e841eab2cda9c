"""Every command, option and Python name that the docs and notebook of 0.1.0 show. Never take one off these lists."""

import inspect
from importlib import import_module
from pathlib import Path

import pytest
from typer.main import get_command

import covmodel
from covmodel.cli.commands import app

REQUIRED = "required"
OUT = {"--out": REQUIRED, "-o": REQUIRED}
SELECTION = {"--regions": None, "--exclude-regions": None, "--exclude-samples": None}
CLUSTER = {
    "--threads": None,
    "--workers": None,
    "--scheduler": None,
    "--scheduler-file": None,
    "--tls-ca-file": None,
    "--tls-cert": None,
    "--tls-key": None,
}
RECIPE = {"--assay": None, "--padding": None, "--bin-size": None, "--min-mapq": None}
READS = {"--targets": None, "--reference": None, "--name-by-file": False, "--trust-assay": False}
CALLING = {
    **OUT,
    **SELECTION,
    **CLUSTER,
    **READS,
    "--samples": None,
    "--annotation": None,
    "--overwrite": False,
    "--device": "auto",
}

# Each command's options, with their defaults.
COMMANDS = {
    "run": {**CALLING, **RECIPE, "--genome": None, "--resume": False, "--checkpoint-every": 60},
    "call": {**CALLING, "--model": REQUIRED},
    "update": {**CALLING, "--model": REQUIRED, "--half-life": 200},
    "info": {},
    "report": {**OUT, "--sample": REQUIRED, "--genes": REQUIRED, "--annotation": None, "--ped": None},
    "validate": {
        **SELECTION,
        "--model": REQUIRED,
        "--out": Path("validation"),
        "-o": Path("validation"),
        "--truth": None,
        "--replicates": None,
        "--against": None,
        "--rounds": 5,
        "--seed": 1,
        "--samples": None,
        "--threads": None,
    },
    "count": {**OUT, **CLUSTER, **RECIPE, **READS, "--overwrite": False},
    "store": {**OUT, **SELECTION, "--targets": None, "--samples": None, "--threads": None},
    "plot": {**OUT, "--sample": REQUIRED, "--overwrite": False},
    "export": {**OUT, "--sample": None},
    "genotype": {"--sample": None},
    "simulate": {
        **OUT,
        "--samples": REQUIRED,
        "--targets": None,
        "--model": None,
        "--depth": None,
        "--seed": 1,
        "--tiled": False,
        "--store": False,
        "--threads": None,
    },
    "demo": {"--out": None, "-o": None},
}

# Each function with its first parameters in order, and after a `*` those that are given by name.
FUNCTIONS = {
    "covmodel:Workspace": (
        "cohort client * threads device genome options progress checkpoint checkpoint_every model update annotation ped"
    ),
    "covmodel:Workspace.initialize": "self",
    "covmodel:Workspace.step": "self",
    "covmodel:Workspace.fit": "self",
    "covmodel:Workspace.call": "self",
    "covmodel:Workspace.save": "self out",
    "covmodel:Options": "* tolerance max_sweeps learning_targets half_life block_targets",
    "covmodel:Cohort.save": "self",
    "covmodel:Model.load": "folder",
    "covmodel:Result.load": "out",
    "covmodel:Result.save": "self out overwrite",
    "covmodel:Result.genotype": "self intervals",
    "covmodel:Result.genotype_batches": "self intervals",
    "covmodel:Result.power": "self",
    "covmodel:Result.to_xarray": "self",
    "covmodel:Result.export": "self out formats samples",
    "covmodel:Result.report": "self sample genes out",
    "covmodel:connect": "workers scheduler * threads scheduler_file tls_ca_file tls_cert tls_key",
    "covmodel:count_reads": "files out * targets threads",
    "covmodel:read_cohort": "* targets samples regions exclude_regions exclude_samples threads scratch",
    "covmodel:cohort_from_frame": "* sex scratch",
    "covmodel:cohort_from_array": "* sex scratch",
    "covmodel:validate": "cohort model * truth replicates against rounds seed",
    "covmodel.blocks.cluster:connect": "workers",
    "covmodel.simulate:simulate": "n_samples n_targets seed",
    "covmodel.report:write_report": "result path",
    "covmodel.plots:plot_region": "result sample place ax",
    "covmodel.plots:plot_convergence": "result ax",
    "covmodel.plots:plot_factors": "result ax",
    "covmodel.plots:plot_noise": "result ax",
    "covmodel.plots:plot_sex": "result ax",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_keeps_its_options_and_their_defaults(name):
    defaults = {}
    for parameter in get_command(app).commands[name].params:
        for spelling in parameter.opts:
            defaults[spelling] = REQUIRED if parameter.required else parameter.default
    documented = COMMANDS[name]
    assert {spelling: defaults.get(spelling, "gone") for spelling in documented} == documented


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_keeps_its_parameters(name):
    module, path = name.split(":")
    function = import_module(module)
    for attribute in path.split("."):
        function = getattr(function, attribute)
    parameters = list(inspect.signature(function).parameters)
    in_order, _, by_name = FUNCTIONS[name].partition("*")
    assert parameters[: len(in_order.split())] == in_order.split()
    assert set(parameters) >= set(by_name.split())


def test_the_errors_keep_their_kinds():
    assert issubclass(covmodel.InputError, covmodel.CovmodelError)
    assert issubclass(covmodel.ConvergenceWarning, Warning)
