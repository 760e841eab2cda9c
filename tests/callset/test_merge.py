"""`merge`, from the batches' folders to a result that every command takes."""

import gzip
import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pysam
import pytest

import covmodel
from covmodel import Result
from covmodel.callset import genotyping
from covmodel.io.checksums import checksum, entries
from tests.released.conftest import FIXTURES
from tests.support.cohorts import Truth, passing
from tests.support.commands import command, refusal
from tests.support.family import annotation_text
from tests.support.study import ARTEFACT, BATCHES, CHILD, COMMON, FAILED, TRISOMIC, study_truth
from tests.support.variants import People

TRUTH = study_truth()
SAME_FILES = ("calls.tsv", "sites.tsv", "samples.tsv", "genotypes.tsv", "no_calls.tsv", "untargeted.tsv")


def vcf_lines(folder):
    return gzip.decompress((folder / "calls.vcf.gz").read_bytes()).decode().splitlines()


def site_at(result, first, stop):
    place = TRUTH.interval(first, stop).iloc[0]
    sites = result.sites
    [site] = sites[(sites["contig"] == place.contig) & (sites["start"] == place.start)].itertuples()
    assert site.end == place.end
    return site


def run_into(folder, truth, columns, counts=None, options=""):
    counts = truth.counts() if counts is None else counts
    matrix = truth.targets.join(pd.DataFrame(counts[:, columns], columns=np.array(truth.names)[columns]))
    matrix.to_csv(f"{folder}.tsv", sep="\t", index=False)
    command(f"run {folder}.tsv {options} -o {folder}")
    return folder


def test_every_call_is_kept_and_similar_ones_share_a_site(study, merged):
    own = pd.concat([Result.load(study / name).calls for name in BATCHES], ignore_index=True)
    columns = ["sample", "start", "end", "cn", "quality", "filter"]
    pd.testing.assert_frame_equal(merged.calls[columns], own[columns])
    site = site_at(merged, 12, 18)
    assert site.site == f"DEL_1_{site.start}_{site.end}"
    assert list(passing(merged).query("site == @site.site")["sample"]) == ["s1", "s31", "s45", "s60"]
    assert (site.carriers, site.callable, site.frequency) == (4, 71, round(4 / 71, 4))
    assert site_at(merged, 322, 328).carriers == 2


def test_each_sample_has_the_genotype_that_its_own_result_gives(study, merged):
    for name in list(BATCHES)[:3]:
        own = Result.load(study / name)
        expected = own.genotype(merged.sites[["contig", "start", "end"]])
        found = merged.genotype(samples=own.samples["sample"])
        pd.testing.assert_frame_equal(found[expected.columns], expected)
    common = merged.genotype(TRUTH.interval(*COMMON))
    assert list(common["cn"].dropna()) == list(np.delete(TRUTH.copies[COMMON[0]], FAILED))


def test_the_vcf_and_the_frequencies_follow_from_the_genotypes(study, merged):
    genotypes = merged.genotype()
    carriers = pd.MultiIndex.from_frame(passing(merged)[["site", "sample"]])
    genotypes["is_carrier"] = pd.MultiIndex.from_frame(genotypes[["site", "sample"]]).isin(carriers)
    n_callable = (genotypes["cn"].notna() | genotypes["is_carrier"]).groupby(genotypes["site"], sort=False).sum()
    assert list(n_callable) == list(merged.sites["callable"])
    by_site = genotypes.set_index(["site", "sample"])
    n_checked = 0
    with pysam.VariantFile(study / "all/calls.vcf.gz") as vcf:
        for record in vcf.fetch():
            for name, column in record.samples.items() if record.id == record.info["SITE"] else ():
                row = by_site.loc[record.id, name]
                if row.is_carrier or column["FT"] == "other_call":
                    assert 0 not in column["GT"] or 1 in column["GT"]
                else:
                    assert column["CN"] == (None if pd.isna(row.cn) else row.cn)
                    assert (column["FT"] == "no_target") == (row.reason == "no_target")
                    n_checked += 1
    assert n_checked > 400


def test_a_sample_is_a_no_call_where_its_kit_has_no_target(study, merged):
    site = site_at(merged, 22, 26)
    assert site.callable == 57
    reasons = merged.genotype().query("site == @site.site").set_index("sample")["reason"]
    assert list(reasons[58:]) == ["no_target"] * 14
    assert reasons[f"s{FAILED}"] == "failed_sample"
    assert merged.genotype(TRUTH.interval(610, 612), "s60")["reason"].item() == "no_target"
    lacking = pd.read_csv(study / "all/untargeted.tsv", sep="\t")
    assert lacking[["kit", "targets"]].to_numpy().tolist() == [[2, 10], [2, 200]]
    power = merged.power()
    assert (power["s60"][merged.targets["name"].str.startswith("G1x2_")] == 0).all()


@pytest.mark.parametrize(
    "steps",
    [
        ["other_kit updated first called"],
        ["first called", "m0 updated", "other_kit m1"],
        ["first updated", "other_kit called", "m1 m0"],
        ["other_kit", "updated m0", "m1 first called"],
    ],
)
def test_the_order_and_the_grouping_change_nothing(study, steps, tmp_path):
    for number, step in enumerate(steps):
        folders = [(study if name in BATCHES else tmp_path) / name for name in step.split()]
        covmodel.merge(folders, tmp_path / f"m{number}", ped=study / "family.ped")
    last = tmp_path / f"m{len(steps) - 1}"
    for name in SAME_FILES:
        assert (last / name).read_text() == (study / "all" / name).read_text(), name
    assert vcf_lines(last) == vcf_lines(study / "all")


def test_a_later_batch_keeps_every_id_and_genotypes_only_what_is_new(study, merged, tmp_path):
    earlier = covmodel.merge([study / "first", study / "called"], tmp_path / "earlier")
    assert set(Result.load(study / "first").sites["site"]) <= set(earlier.sites["site"]) < set(merged.sites["site"])
    assert list(passing(earlier)["site"]) == list(passing(merged)["site"][: len(passing(earlier))])

    def places(folder):
        return {tuple(line.split("\t")[:3]) for line in vcf_lines(folder) if not line.startswith("#")}

    assert places(tmp_path / "earlier") < places(study / "all")
    with mock.patch.object(genotyping, "_record_arrays", wraps=genotyping._record_arrays) as spy:
        covmodel.merge([tmp_path / "earlier", study / "updated"], tmp_path / "later")
    n_all = len(places(tmp_path / "later"))
    n_new = n_all - len(places(tmp_path / "earlier"))
    assert sorted(len(call.args[1]) for call in spy.call_args_list) == [n_new, n_new, n_all]
    shutil.rmtree(tmp_path / "earlier")
    assert len(Result.load(tmp_path / "later").genotype()) > 0


def test_one_result_merged_alone_keeps_its_sites_and_its_vcf(study, tmp_path):
    alone = covmodel.merge(study / "first", tmp_path / "alone")
    own = Result.load(study / "first")
    pd.testing.assert_frame_equal(alone.sites[own.sites.columns], own.sites)
    assert vcf_lines(tmp_path / "alone") == vcf_lines(study / "first")
    pd.testing.assert_frame_equal(alone.factors, own.factors)


def test_small_tasks_and_a_cluster_give_the_same_files(study, tmp_path, monkeypatch):
    folders = [study / name for name in BATCHES]
    with covmodel.connect(workers=2) as client:
        covmodel.merge(folders, tmp_path / "cluster", client=client, ped=study / "family.ped")
    monkeypatch.setattr(genotyping, "TASK_CELLS", 1)
    monkeypatch.setattr(genotyping, "TASK_GENOTYPES", 200)
    covmodel.merge(folders, tmp_path / "small", ped=study / "family.ped")
    for out in (tmp_path / "cluster", tmp_path / "small"):
        assert vcf_lines(out) == vcf_lines(study / "all")
        assert (out / "sites.tsv").read_text() == (study / "all/sites.tsv").read_text()


def test_a_family_is_traced_across_batches(merged):
    assert list(passing(merged).query(f"sample == 's{CHILD}'")["inheritance"]) == ["maternal", "de_novo"]


def test_a_patient_is_judged_on_their_own_kit(study, merged):
    genes = ["G1x20", "G2x1", "G2x2", "G1x30", "G1x1"]
    for sample, batch in (("s61", "other_kit"), ("s31", "called"), (f"s{TRISOMIC}", "updated")):
        own = Result.load(study / batch).report(sample, [*genes, "G3x1"])
        found = merged.report(sample, [*genes, "G3x1"])
        assert found["model"] == own["model"]
        for key in ("result", "found_from", "not_judged"):
            assert [gene[key] for gene in found["genes"]] == [gene[key] for gene in own["genes"]]
    moved = merged.report("s61", ["G2x1", "G2x2"], min_exons=2)["genes"]
    assert [gene["result"] for gene in moved] == ["negative", "cnv_found"]


def test_every_command_takes_a_merged_result(study, merged, tmp_path):
    out = study / "all"
    (tmp_path / "genes.txt").write_text("G1x4\nG1x7\n")
    assert "2 cnv found" in command(
        f"report {out} --sample s{CHILD} --family --genes {tmp_path}/genes.txt -o {tmp_path}/r"
    )
    command(f"plot {out} G2x2 --sample s61 -o {tmp_path}/plot.png")
    assert command(f"genotype {out}") == (out / "genotypes.tsv").read_text()
    assert command(f"blind-spots {out}") == (out / "blind_spots.tsv").read_text()
    command(f"export {out} vcf bed seg xlsx ratios tracks genes parquet plink regenie -o {tmp_path}/export")
    assert (tmp_path / "export/untargeted.tsv").exists()
    assert "has no model" in refusal(f"info {out}")
    ratios = merged.to_xarray()["copy_ratio"]
    own = Result.load(study / "updated").to_xarray()["copy_ratio"].sel(sample=f"s{TRISOMIC}").to_numpy()
    found = ratios.sel(sample=f"s{TRISOMIC}").to_numpy()
    np.testing.assert_array_equal(found[~np.isnan(found)], own[~np.isnan(own)])
    merged.save(tmp_path / "deeper/copy")
    pd.testing.assert_frame_equal(Result.load(tmp_path / "deeper/copy").genotype(), merged.genotype())
    merged.save(tmp_path / "deeper/copy", overwrite=True)


def test_a_site_that_follows_a_batch_is_flagged_wherever_it_shows(study, merged):
    site = site_at(merged, *ARTEFACT)
    assert list(merged.sites.loc[merged.sites["flag"] != "", "site"]) == [site.site]
    assert set(merged.calls.query("site == @site.site")["caution"]) == {"differs_by_batch"}
    [gene] = merged.report("s36", ["G2x20"])["genes"]
    assert "more frequent in some batches" in gene["calls"][0]["caveats"][0]
    assert sum("CAUTION=differs_by_batch" in line for line in vcf_lines(study / "all")) == 1
    assert site.site in (study / "all/qc.html").read_text()


def test_the_inputs_stay_as_they_were_and_a_lost_one_is_named(study, tmp_path):
    for name in ("first", "called"):
        shutil.copytree(study / name, tmp_path / "here" / name)
    here = tmp_path / "here"

    def state():
        return {
            name: (checksum(path), path.stat().st_mtime_ns)
            for name, path in entries(here).items()
            if path.is_file() and not name.startswith("all")
        }

    before = state()
    (tmp_path / "list.txt").write_text("here/first\r\n\r\nhere/called\r\n")
    command(f"merge {tmp_path}/list.txt -o {here}/all")
    command(f"merge {here}/first {here}/called -o {here}/all --overwrite")
    for inputs, out in (("first called", "first"), ("first", "first/all"), ("all", "all"), ("all", "called")):
        assert "is being merged" in refusal(
            f"merge {' '.join(str(here / name) for name in inputs.split())} -o {here}/{out} --overwrite"
        )
    assert state() == before

    there = here.rename(tmp_path / "there")
    assert len(Result.load(there / "all").genotype()) > 0
    (there / "called").rename(tmp_path / "away")
    for line in (f"genotype {there}/all", f"merge {there}/all {study}/updated -o {tmp_path}/new"):
        assert "the batch 'called'" in refusal(line) and "is gone" in refusal(line)
    shutil.copytree(study / "updated", there / "called")
    assert "now holds another result" in refusal(f"genotype {there}/all")
    assert not (tmp_path / "new").exists()


def test_a_repeated_sample_is_refused(study, tmp_path):
    assert "'s30' is in both" in refusal(f"merge {study}/all {study}/called -o {tmp_path}/out")
    matrix = pd.read_csv(study / "called.tsv", sep="\t").iloc[:, :6].rename(columns={"s30": "x", "s31": "y"})
    matrix.to_csv(tmp_path / "again.tsv", sep="\t", index=False)
    command(f"call {tmp_path}/again.tsv --model {study}/first -o {tmp_path}/again")
    assert "one sample has two names" in refusal(f"merge {study}/all {tmp_path}/again -o {tmp_path}/out")
    assert "not a covmodel result" in refusal(f"merge {study}/first {tmp_path}/nothing -o {tmp_path}/out")
    assert {path.name for path in tmp_path.iterdir()} == {"again", "again.tsv"}


def test_two_builds_are_refused_even_if_nobody_named_them(tmp_path):
    truth = Truth({"1": 60, "2": 60}, 24)
    one = run_into(tmp_path / "one", truth, slice(8), options="--genome GRCh37")
    two = run_into(tmp_path / "two", truth, slice(8, 16), options="--genome GRCh38")
    assert "the first is on GRCh37, and the second on GRCh38" in refusal(f"merge {one} {two} -o {tmp_path}/out")
    truth.targets[["start", "end"]] += 100_000
    lifted = run_into(tmp_path / "lifted", truth, slice(16, 24))
    assert "only 0 lie at the same place" in refusal(f"merge {one} {lifted} -o {tmp_path}/out")


def test_batches_without_a_call_merge(tmp_path):
    truth = Truth({"1": 60}, 16)
    result = covmodel.merge([run_into(tmp_path / f"b{n}", truth, slice(n, n + 8)) for n in (0, 8)], tmp_path / "all")
    assert result.sites.empty and result.genotype().empty
    result.export(tmp_path / "export", ["plink", "regenie", "parquet", "genes"])
    assert covmodel.merge(tmp_path / "all", tmp_path / "again").sites.empty


def test_an_annotation_and_variants_of_some_batches_serve_the_merge(tmp_path):
    truth = Truth(n_samples=24, depth=900)
    people = People(truth)
    people.beget(12, father=1, mother=0)
    people.set_copies(12, 10, 38, 0, 1)
    people.set_copies(20, 42, 46, 1, 0)
    reads = people.reads()
    counts = truth.counts()
    (tmp_path / "genes.gtf").write_text(annotation_text(truth.targets))
    folders = []
    for low, options in ((0, f"--annotation {tmp_path}/genes.gtf"), (8, ""), (16, None)):
        if options is not None:
            options += f" --variants {people.write(tmp_path / f'{low}.vcf', reads, range(low, low + 8))}"
        folders.append(run_into(tmp_path / f"b{low}", truth, slice(low, low + 8), counts, options or ""))
    (tmp_path / "family.ped").write_text("f\ts12\ts1\ts0\t0\t1\n")
    covmodel.merge(folders, tmp_path / "all", ped=tmp_path / "family.ped")
    result = Result.load(tmp_path / "all")
    calls = passing(result).set_index("sample")
    assert list(calls.loc["s12", ["inheritance", "parent_of_origin"]]) == ["de_novo", "paternal"]
    assert calls.loc["s20", "exons"] == "3-6"
    assert "homozygosity" in result.report("s12", ["G1x1"], tmp_path / "r")["genes"][0]
    assert "homozygosity" not in result.report("s20", ["G1x4"], tmp_path / "r2")["genes"][0]
    assert covmodel.merge(tmp_path / "all", tmp_path / "again").calls.equals(result.calls)


def test_a_result_of_the_first_release_merges_with_a_new_one(tmp_path):
    released = FIXTURES / "release-0.1.0"
    command(f"simulate --model {released}/model --samples 6 -o {tmp_path}/drawn")
    text = gzip.decompress((tmp_path / "drawn/counts.tsv.gz").read_bytes()).decode()
    header = next(line for line in text.splitlines() if "\tname\t" in line)
    renamed = "\t".join([*header.split("\t")[:-6], *"uvwxyz"])
    (tmp_path / "new.tsv").write_text(text.replace(header, renamed))
    command(f"call {tmp_path}/new.tsv --model {released}/model -o {tmp_path}/new")
    covmodel.merge([tmp_path / "new", released / "result"], tmp_path / "all")
    result = Result.load(tmp_path / "all")
    old = Result.load(released / "result")
    assert list(result.samples["sample"]) == [*old.samples["sample"], *"uvwxyz"]
    found = result.genotype(old.sites[["contig", "start", "end"]], old.samples["sample"])
    assert found["cn"].equals(old.genotype()["cn"])
    gene = passing(old)["genes"].iloc[0].split(",")[0]
    assert result.report(passing(old)["sample"].iloc[0], [gene])["genes"][0]["result"] == "cnv_found"
