"""Writing a file so that it is either wholly the old one or wholly the new one."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

FilePath = str | os.PathLike[str]


def writable_path(path: FilePath) -> Path:
    """The file that a write would replace: behind a symbolic link, its target."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    # The rename would replace it whatever its mode, and `access` says yes to a superuser.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"cannot write {path}: the file is read-only")
    return target


def require_writable(path: FilePath) -> None:
    """Only an attempt can tell whether a folder takes a new file."""
    folder = writable_path(path).parent
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise PermissionError(f"cannot write {path} in {folder}: {error.strerror}") from None


def write_whole(path: FilePath, data: bytes) -> None:
    """Writes beside the file and then renames, which the operating system does in one step."""
    target = writable_path(path)
    partial = target.with_name(f".fastnn-{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the rename and lose the bytes
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
