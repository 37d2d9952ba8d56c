"""Debian 12 as users install it, and the package and image that they would put on it."""

import hashlib
import json
import os
import re
import subprocess

from support import builds
from support.cache import cached
from support.guest import MIRROR
from support.paths import ROOT

DOCKERFILE = ROOT / "packaging/container/Dockerfile"

# What dpkg would otherwise spend most of its time on.
DPKG_OPTIONS = ("force-unsafe-io", "path-exclude=/usr/share/locale/*")


def last_stage():
    """The instructions that make the Dockerfile's image, by name."""
    text = DOCKERFILE.read_text().replace("\\\n", " ").rpartition("\nFROM ")[2]
    return dict(re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE))


def image_packages():
    return re.search(r"--no-install-recommends ([^&]*)", last_stage()["RUN"])[1].split()


def image_command(arguments=None):
    stage = last_stage()
    return json.loads(stage["ENTRYPOINT"]) + (arguments or json.loads(stage["CMD"]))


def cached_root(name, packages, make):
    """A root that is made anew when its packages change, or those of the image under it."""
    digest = hashlib.sha256(" ".join([*image_packages(), *packages]).encode()).hexdigest()
    return cached(f"debian/{name}-{digest[:8]}", lambda at: make(at / "root")) / "root"


def image_root():
    """The image, but for pybpf. Like debian:12-slim, it starts from the essential packages."""

    def bootstrap(root):
        options = ["--quiet", "--variant=apt", "--skip=cleanup/apt/lists"]
        options += [f"--dpkgopt={option}" for option in DPKG_OPTIONS]
        options += [f"--include={','.join(image_packages())}"]
        source = f"deb {MIRROR} bookworm main"
        subprocess.run(["mmdebstrap", *options, "bookworm", root, source], check=True)

    return cached_root("image", [], bootstrap)


def in_chroot(root, *command):
    mounts = " && ".join(f"mount --rbind /{name} {name}" for name in ("proc", "dev"))
    script = f'{mounts} && mount -o remount,bind,ro proc && exec chroot . "$@"'
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "TMPDIR": "/tmp"}
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *command]
    subprocess.run(command, cwd=root, env=environment, check=True)


def extended(base, name, *packages):
    def install(root):
        subprocess.run(["cp", "-a", base, root], check=True)
        in_chroot(root, "apt-get", "-qq", "update")
        in_chroot(root, "apt-get", "-qq", "--no-install-recommends", "install", *packages)
        in_chroot(root, "apt-get", "clean")

    return cached_root(name, [base.parent.name, *packages], install)


def host_root():
    """A host with systemd, podman and Python. It also serves as an image with Python in it."""
    packages = ("systemd-sysv", "dbus", "procps", "python3", "libpython3.11", "podman", "runc")
    return extended(image_root(), "host", *packages)


def guest_root():
    """The same with what it takes to boot, and AppArmor, which Debian installs by default."""
    return extended(host_root(), "guest", f"linux-image-{builds.HOST_ARCH}", "udev", "apparmor")


def package():
    """The .deb, from the objects that `make` has compiled already."""
    builds.make("all", "build/share.stamp")
    environment = {**os.environ, "DEB_BUILD_OPTIONS": "noautodbgsym nodwz"}
    builds.make("deb", "DEB_OBJECTS=build", "DIST=build/deb/quick", env=environment)
    return max((ROOT / "build/deb/quick").glob("pybpf_*.deb"), key=os.path.getmtime)
