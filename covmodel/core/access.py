"""Who may open a file or a folder. What replaces one is never open to more people than that was."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

UNCHANGED = -1  # as an owner or a group, for `os.chown`
ACCESS_LISTS = ("system.posix_acl_access", "system.posix_acl_default")  # where Linux keeps what `setfacl` sets


def copy_access(earlier: Path, new: Path) -> None:
    """Give `new` the owner, group, mode and access lists of the file or folder that it is to replace.

    Only root can give a file away, and others can only choose among their own groups. Where the group cannot be kept,
    the new one gets no more than everyone does.
    """
    wanted = earlier.stat()
    with suppress(OSError):
        os.chown(new, UNCHANGED, wanted.st_gid)
    if hasattr(os, "removexattr"):
        for name in ACCESS_LISTS:
            with suppress(OSError):
                os.removexattr(new, name)  # it came from the parent folder, and `earlier` may have been rid of it
    with suppress(PermissionError):  # a file system without modes, such as FAT, gives all files the same
        shutil.copystat(earlier, new)
        os.utime(new)  # workflow managers go by this time
        if new.stat().st_gid != wanted.st_gid:
            as_for_others = (wanted.st_mode & stat.S_IRWXO) << 3
            new.chmod(stat.S_IMODE(wanted.st_mode) & (~stat.S_IRWXG | as_for_others))
    with suppress(OSError):
        os.chown(new, wanted.st_uid, UNCHANGED)


def adopt_group(file: Path) -> None:
    """Give a file that was moved into a folder that folder's group, if the user is a member of it."""
    with suppress(OSError):
        os.chown(file, UNCHANGED, file.parent.stat().st_gid)
