"""Writing a file so that it is either wholly the old one or wholly the new one."""

from __future__ import annotations

import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

FilePath = str | os.PathLike[str]
# Windows cannot replace a file that is open, and virus scanners open each new one for a moment.
SECONDS_OF_PATIENCE = 2.0 if sys.platform == "win32" else 0.0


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
    trial = _new_name_beside(writable_path(path))
    try:
        trial.touch(exist_ok=False)  # on Windows, `tempfile` would try other names for hours
    except OSError as error:
        raise PermissionError(f"cannot write {path} in {trial.parent}: {error.strerror}") from None
    _discard(trial)


def write_whole(path: FilePath, data: bytes) -> None:
    """Writes beside the file and then renames, which the operating system does in one step."""
    target = writable_path(path)
    partial = _new_name_beside(target)
    try:
        with open(partial, "xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(data)
            file.flush()
            _send_to_disk(file.fileno())  # or a power cut could keep the rename and lose the bytes
        _replace(partial, target)
    finally:
        _discard(partial)


def _new_name_beside(target: Path) -> Path:
    return target.with_name(f".fastnn-{os.urandom(6).hex()}.partial")


def _discard(file: Path) -> None:
    with suppress(OSError):  # which would hide the error that matters
        file.unlink()


def _send_to_disk(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # whose fsync stops at the drive's own cache
        import fcntl

        with suppress(OSError):  # not every file system can do more
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _replace(partial: Path, target: Path) -> None:
    deadline = time.monotonic() + SECONDS_OF_PATIENCE
    while True:
        try:
            return os.replace(partial, target)
        except PermissionError as error:
            if time.monotonic() >= deadline:
                raise PermissionError(
                    f"cannot replace {target}, which is unchanged: {error.strerror}. If a program "
                    "has it open, close it there; or save under another name"
                ) from None
        time.sleep(0.02)
