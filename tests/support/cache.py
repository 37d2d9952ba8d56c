"""Things that are downloaded or built once, and kept outside the checkout."""

import fcntl
import shutil

from support.paths import CACHE


def cached(name, make):
    """The directory CACHE/name, which make(directory) fills the first time."""
    directory = CACHE / name
    directory.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / ".complete").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            make(directory)
            (directory / ".complete").touch()
    return directory
