"""Writing a file so that it is either wholly the old one or wholly the new one."""

from __future__ import annotations

import os
import shutil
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
    return target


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
