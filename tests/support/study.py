"""A study of four batches, of which the last has another kit. An event is as in `tests.support.cohorts`."""

from functools import cache

import numpy as np
import pandas as pd

from tests.support.cohorts import WITH_SEX, Truth, plant
from tests.support.commands import command

BATCHES = {"first": range(30), "called": range(30, 44), "updated": range(44, 58), "other_kit": range(58, 72)}
MOTHER, FATHER, CHILD, FAILED, TRISOMIC = 2, 33, 46, 35, 48
LACKED = [*range(20, 30), *range(600, 800)]  # by the other kit: a gene, and contig 3
MOVED = slice(300, 400)  # in the other kit, by a few bases
ARTEFACT = (500, 504)  # in nearly all of one batch
COMMON = (150, 156)
RARE = [
    (1, 12, 18, 1),
    (31, 12, 17, 1),  # these two are a target shorter, and a target longer
    (45, 11, 18, 1),
    (60, 12, 18, 1),
    (4, 22, 26, 1),  # where the other kit has no target
    (5, 322, 328, 3),
    (61, 322, 328, 3),  # the same CNV, on targets that have moved
    (50, 242, 246, 1),  # a site that only a later batch has
    (MOTHER, 42, 46, 3),
    (CHILD, 42, 46, 3),
    (CHILD, 72, 77, 1),
    (7, 822, 826, 0),  # on a man's X
]


def study_truth():
    truth = Truth(WITH_SEX, 72, depth=900)
    plant(truth, RARE)
    truth.copies[slice(*COMMON)] = truth.rng.binomial(2, 0.75, 72)
    truth.copies[slice(*COMMON), [MOTHER, FATHER, CHILD]] = 2
    truth.copies[slice(*ARTEFACT), 36:44] = 1
    truth.copies[600:800, TRISOMIC] = 3
    return truth


def study_folder(tmp_path_factory):
    """Return the folder with each batch's result, and with their merge in `all`. Tests must not change it."""
    return _call_study(tmp_path_factory.getbasetemp() / "study")


@cache
def _call_study(folder):
    truth = study_truth()
    counts = truth.counts()
    counts[:, FAILED] = truth.rng.binomial(counts[:, FAILED], 0.002)
    matrix = truth.targets.join(pd.DataFrame(counts, columns=truth.names))
    folder.mkdir()
    model = f"--model {folder}/first/model"
    verbs = ["run --genome GRCh38", f"call {model}", f"update {model}", "run --genome GRCh38"]
    for (name, columns), verb in zip(BATCHES.items(), verbs, strict=True):
        own = matrix.iloc[:, [0, 1, 2, 3, *(4 + np.array(columns))]].copy()
        if name == "other_kit":
            own.iloc[MOVED, 1:3] += 7
            own = own.drop(index=LACKED).assign(contig=lambda rows: "chr" + rows["contig"])
        own.to_csv(folder / f"{name}.tsv", sep="\t", index=False)
        command(f"{verb} {folder}/{name}.tsv -o {folder}/{name}")
    (folder / "family.ped").write_text(f"f\ts{CHILD}\ts{FATHER}\ts{MOTHER}\t2\t1\n")
    command(f"merge {' '.join(str(folder / name) for name in BATCHES)} --ped {folder}/family.ped -o {folder}/all")
    return folder
