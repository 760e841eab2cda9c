"""Output folders that appear whole, and never at the cost of a user's files."""

import errno
import json
import os
import stat
from pathlib import Path

import pytest

from covmodel.core.files import whole_file
from covmodel.errors import CovmodelError
from covmodel.io.atomic import check_destination, whole_folder
from covmodel.io.checksums import checked_files, checksum

RUN = {"version": "0.1.0", "model": "", "sweeps": [], "inputs": {}}


@pytest.fixture
def earlier(tmp_path):
    """Return a folder that passes for an earlier result."""
    out = tmp_path / "out"
    (out / "model").mkdir(parents=True)
    (out / "samples.tsv").write_text("old")
    (out / "run.json").write_text(json.dumps(RUN))
    return out


def contents(folder):
    """Return the text of each file within a folder, and True for each folder, by their relative paths."""
    found = {}
    for path in folder.rglob("*"):
        found[str(path.relative_to(folder))] = True if path.is_dir() else path.read_text()
    return found


def write(out, overwrite=False):
    with whole_folder(out, overwrite) as staging:
        (staging / "run.json").write_text("new")


def test_folder_and_its_parents_appear_only_at_the_end(tmp_path):
    with whole_folder(tmp_path / "a" / "out") as staging:
        (staging / "run.json").write_text("new")
        assert not (tmp_path / "a").exists()
    assert contents(tmp_path) == {"a": True, "a/out": True, "a/out/run.json": "new"}


def test_permissions_follow_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        write(tmp_path / "out")
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) & 0o777 == 0o750


@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("name", ["out", "new/out"])
def test_a_fault_changes_nothing(tmp_path, earlier, name, fault):
    before = contents(tmp_path)
    with pytest.raises(fault), whole_folder(tmp_path / name, overwrite=True) as staging:
        (staging / "run.json").write_text("half")
        raise fault
    assert contents(tmp_path) == before


def test_earlier_results_come_back_if_the_last_rename_fails(tmp_path, earlier, monkeypatch):
    before = contents(tmp_path)
    rename = Path.rename
    with pytest.raises(OSError, match="full"), whole_folder(earlier, overwrite=True) as staging:

        def fail_for_staging(path, target):
            if path == staging:
                raise OSError("full")
            return rename(path, target)

        monkeypatch.setattr(Path, "rename", fail_for_staging)
    assert contents(tmp_path) == before


def test_earlier_results_are_replaced_only_on_request(tmp_path, earlier):
    with pytest.raises(CovmodelError, match="--overwrite"):
        write(earlier)
    write(earlier, overwrite=True)
    assert contents(tmp_path) == {"out": True, "out/run.json": "new"}


def test_an_empty_folder_is_used_even_through_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    write(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert contents(tmp_path / "real") == {"run.json": "new"}


def test_the_slower_of_two_jobs_is_refused(tmp_path):
    with pytest.raises(CovmodelError, match="earlier results"), whole_folder(tmp_path / "out"):
        write(tmp_path / "out")
    assert contents(tmp_path) == {"out": True, "out/run.json": "new"}


def test_overwrite_never_deletes_the_users_files(earlier):
    with pytest.raises(CovmodelError, match=r"the input .*samples\.tsv"):
        check_destination(earlier, True, inputs=[earlier / "samples.tsv"])
    (earlier / "notes.txt").touch()
    with pytest.raises(CovmodelError, match=r"did not write: notes\.txt"):
        check_destination(earlier, True)
    (earlier / "run.json").unlink()
    with pytest.raises(CovmodelError, match="not a covmodel result"):
        check_destination(earlier, True)


@pytest.mark.parametrize(
    "name", ["model/signed.pdf", "evidence/counts/notes", "counted.tsv.gz", "run.log", "calls.tsv/mine"]
)
def test_a_users_file_stops_an_overwrite_wherever_it_lies(earlier, name):
    (earlier / name).parent.mkdir(parents=True, exist_ok=True)
    (earlier / name).write_text("mine")
    with pytest.raises(CovmodelError, match=f"did not write: .*{name}"):
        write(earlier, overwrite=True)


def test_a_changed_file_and_another_programs_folder_are_the_users(earlier):
    checksums = {name: checksum(path) for name, path in checked_files(earlier).items()}
    del checksums["run.json"]
    (earlier / "run.json").write_text(json.dumps(RUN | {"files": checksums}))
    check_destination(earlier, True)
    (earlier / "samples.tsv").write_text("with my remarks")
    with pytest.raises(CovmodelError, match=r"were changed.*samples\.tsv"):
        check_destination(earlier, True)
    (earlier / "run.json").write_text('{"flowcell": 7}')
    with pytest.raises(CovmodelError, match="not a covmodel result"):
        check_destination(earlier, True)


@pytest.mark.parametrize("mode", [0o700, 0o2750, 0o775])
def test_a_folder_keeps_its_mode_and_is_private_on_the_way(earlier, mode):
    earlier.chmod(mode)
    with whole_folder(earlier, overwrite=True) as staging:
        assert stat.S_IMODE(staging.parent.stat().st_mode) & 0o077 == 0
    assert stat.S_IMODE(earlier.stat().st_mode) == mode


@pytest.fixture
def other_group(earlier):
    """Give the earlier result a group that new folders do not get."""
    groups = {4242} if os.geteuid() == 0 else set(os.getgroups()) - {earlier.stat().st_gid}
    if not groups:
        pytest.skip("the user has only one group")
    os.chown(earlier, -1, min(groups))
    earlier.chmod(0o750)
    return min(groups)


def test_a_folder_keeps_its_group_and_hands_it_to_its_files(earlier, other_group):
    write(earlier, overwrite=True)
    assert earlier.stat().st_gid == (earlier / "run.json").stat().st_gid == other_group
    assert stat.S_IMODE(earlier.stat().st_mode) == 0o750


def test_a_group_that_cannot_be_kept_passes_its_rights_to_no_other(earlier, other_group, monkeypatch):
    def refuse(*args):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    write(earlier, overwrite=True)
    assert stat.S_IMODE(earlier.stat().st_mode) == 0o700


def test_a_file_keeps_its_mode_and_is_private_on_the_way(earlier):
    path = earlier / "samples.tsv"
    path.chmod(0o640)
    with whole_file(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    ("out", "cause"), [("file", "is a file"), ("file/out", "Not a directory"), (".", "current folder")]
)
def test_impossible_places_are_refused(tmp_path, monkeypatch, out, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(CovmodelError, match=cause):
        check_destination(out, overwrite=True)


def test_a_read_only_parent_is_refused(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):  # permission bits would not stop root
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(CovmodelError, match="Read-only file system"):
        check_destination(tmp_path / "out")
