"""The other builds of pybpf, made when a test first needs them."""

import contextlib
import fcntl
import os
import subprocess

from support.paths import ROOT

HOST_ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]


@contextlib.contextmanager
def locked():
    """Keeps other tests from building in the checkout."""
    with open(ROOT / "Makefile") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def make(*arguments, **run):
    """Runs make in the checkout, as its owner, and while no other test does."""
    owner = ROOT.stat()
    user = {"user": owner.st_uid, "group": owner.st_gid} if owner.st_uid != os.getuid() else {}
    with locked():
        command = ["make", "-s", "-j2", *arguments]
        options = {"cwd": ROOT, "capture_output": True, "text": True, **user, **run}
        result = subprocess.run(command, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


def static(arch=HOST_ARCH):
    """The path of the static binary for amd64 or arm64."""
    if arch == HOST_ARCH:
        make("static")
        return ROOT / "build/pybpf-static"
    make("cross")
    return ROOT / "build" / {"amd64": "x86", "arm64": "arm64"}[arch] / "pybpf-static"
