"""The released versions of pybpf, built from the repository's own history."""

import subprocess

from support.cache import cached
from support.paths import ROOT

RELEASES = ("f9b7c52",)


def release(commit):
    """The directory of its source, in which build/pybpf has been made."""

    def build(directory):
        archive = ["git", "-c", f"safe.directory={ROOT}", "archive", commit]
        source = subprocess.check_output(archive, cwd=ROOT)
        subprocess.run(["tar", "-x"], input=source, cwd=directory, check=True)
        subprocess.run(["make", "-s", "-j2"], cwd=directory, check=True, capture_output=True)

    return cached(f"releases/{commit}", build)
