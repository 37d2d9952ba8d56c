"""Running a shell script on one of Debian's kernels, in QEMU.

The guest sees the host's files, read-only, so nothing needs packing for it. One of another
architecture has that of scripts/sysroot for its /usr. Emulation distorts time: assert on the
stacks that a guest gives, never on their shares.
"""

import asyncio
import lzma
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import rattler

from support.builds import HOST_ARCH
from support.cache import cached
from support.paths import CACHE, PYBPF, ROOT
from support.pythons import Python

MIRROR = os.environ.get("DEBIAN_MIRROR", "http://deb.debian.org/debian")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
SUITES = {"5.10": ["bullseye"], "6.1": ["bookworm"], "6.12": ["bookworm", "bookworm-backports"]}
MODULES = ("virtio_pci", "9pnet_virtio", "9p")


@dataclass(frozen=True)
class Machine:
    qemu: str
    console: str


MACHINES = {
    "amd64": Machine("qemu-system-x86_64 -cpu max", "ttyS0"),
    "arm64": Machine("qemu-system-aarch64 -M virt -cpu max,sve=off,pauth-impdef=on", "ttyAMA0"),
}

INIT = """#!/busybox sh
set -e
/busybox mkdir -p /bin /host /root /job
/busybox --install -s /bin
export PATH=/bin
for module in /modules/*; do insmod "$module"; done
share() { mkdir -p "$2"; mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000$3" "$1" "$2"; }
share root /host ,ro,cache=loose
share job /job
mount --bind /host /root
mount -t proc proc /root/proc
mount -t sysfs sysfs /root/sys
mount -t cgroup2 cgroup2 /root/sys/fs/cgroup
mount -t securityfs securityfs /root/sys/kernel/security
mount -t tracefs tracefs /root/sys/kernel/tracing
mount -t devtmpfs devtmpfs /root/dev
mkdir /root/dev/shm /root/dev/pts
mount -t devpts devpts /root/dev/pts
ln -s /proc/self/fd /root/dev/fd
for place in tmp run dev/shm; do mount -t tmpfs tmpfs /root/$place; done
ifconfig lo up
. /job/mounts
mkdir /root/run/job
mount --bind /job /root/run/job
cp /busybox /root/run/
# A chroot would leave the script unable to make namespaces of its own.
exec switch_root /root /run/busybox sh -c '
    env -i HOME=/tmp LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin:/sbin:/bin \\
        /bin/sh /run/job/script </dev/null >/run/job/stdout 2>/run/job/stderr
    echo $? >/run/job/status
    /run/busybox poweroff -f'
"""


class Apt:
    """Debian's archive, through a state directory that leaves the host's own untouched."""

    def __init__(self, state, suites, arch):
        self.state = state
        (state / "lists/partial").mkdir(parents=True)
        (state / "status").touch()
        sources = (f"deb [signed-by={KEYRING}] {MIRROR} {suite} main\n" for suite in suites)
        (state / "sources.list").write_text("".join(sources))
        settings = {
            "Dir::State": state,
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "APT::Architecture": arch,
            "APT::Architectures": arch,
            "APT::Sandbox::User": "root",
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
            "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false",
        }
        self.options = [f"-o{key}={value}" for key, value in settings.items()]
        self.run("apt-get", "-qq", "update")

    def run(self, program, *arguments):
        command = [program, *self.options, *arguments]
        return subprocess.check_output(command, cwd=self.state, text=True)

    def newest(self, pattern):
        names = self.run("apt-cache", "search", "--names-only", pattern).splitlines()
        assert names, f"{MIRROR} has no package like {pattern}"
        names = [line.split()[0] for line in names]
        return max(names, key=lambda name: [int(n) for n in re.findall(r"\d+", name)])

    def unpack(self, package, directory):
        self.run("apt-get", "-qq", "download", package)
        [archive] = self.state.glob(f"{package}_*.deb")
        subprocess.run(["dpkg-deb", "-x", archive, directory], check=True)

    def unpack_with_dependencies(self, packages, directory):
        (self.state / "archives/partial").mkdir(parents=True, exist_ok=True)
        self.run("apt-get", "-qq", "install", "-d", "--no-install-recommends", *packages)
        for archive in self.state.glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "-x", archive, directory], check=True)


def modules_in_order(tree):
    """The name and image of each module that a 9p root needs, after those that it depends on."""
    files = {path.name.split(".")[0].replace("-", "_"): path for path in tree.rglob("*.ko*")}
    ordered = {}

    def visit(name):
        if name in ordered or name not in files:  # or else it is built in
            return
        image = files[name].read_bytes()
        if files[name].suffix == ".xz":
            image = lzma.decompress(image)
        for needed in re.search(rb"\0depends=([^\0]*)", image)[1].decode().split(","):
            visit(needed.replace("-", "_"))
        ordered[name] = image

    for name in MODULES:
        visit(name)
    return ordered


def pack_initramfs(files, archive):
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        shutil.copy(files / "busybox", root)
        shutil.copytree(files / "modules", root / "modules")
        (root / "init").write_text(INIT)
        (root / "init").chmod(0o755)
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        cpio = ["cpio", "--quiet", "-o", "-H", "newc", "-O", archive]
        subprocess.run(cpio, input=names, text=True, cwd=root, check=True)


def sysroot(arch):
    """Debian's libraries and basic programs for an architecture, unpacked."""
    return Path(subprocess.check_output([ROOT / "scripts/sysroot", arch], text=True).strip())


def compile_library(name, directory):
    """Under emulation, bytecode saves seconds at each start."""
    compileall = [Python(name), "-m", "compileall", "-qqf", "-x", "/(test|idlelib)/"]
    subprocess.run([*compileall, directory / f"lib/python{name}"], check=False)


def forky(arch):
    """A /usr of Debian 14's, whose Pythons have the JIT and whose code signs return addresses."""
    pythons = ("3.14", "3.15")

    def unpack(directory):
        with tempfile.TemporaryDirectory(dir=directory) as scratch:
            packages = ["dash", "coreutils", "grep", *(f"python{name}" for name in pythons)]
            Apt(Path(scratch, "apt"), ["forky"], arch).unpack_with_dependencies(packages, directory)
        for name in pythons:
            compile_library(name, directory / "usr")

    return cached(f"debian/forky-{arch}", unpack) / "usr"


def mount_commands(share, usr):
    """Shows the share, and whatever of ours the guest's own /tmp hides, at their usual paths."""
    lines = [f"share share {shlex.quote(f'/root{share}')}"]
    if usr:
        lines.append(f"mount --bind {shlex.quote(f'/host{usr}')} /root/usr")
    for path in (ROOT, CACHE, PYBPF.parent):
        if path.is_relative_to("/tmp"):
            host, guest = shlex.quote(f"/host{path}"), shlex.quote(f"/root{path}")
            lines.insert(0, f"mkdir -p {guest}; mount --bind {host} {guest}")
    return "\n".join(lines) + "\n"


def virtfs(tag, path, *options):
    path = str(path).replace(",", ",,")
    common = f"local,path={path},mount_tag={tag},security_model=none,multidevs=remap"
    return ["-virtfs", ",".join([common, *options])]


async def install_python(name, arch, prefix):
    """conda-forge's build for another architecture. Installing it runs none of its code."""
    platform = {"amd64": "linux-64", "arm64": "linux-aarch64"}[arch]
    records = await rattler.solve(
        ["conda-forge"],
        [f"python {name}.* *_cp{name.replace('.', '')}"],
        gateway=rattler.Gateway(cache_dir=CACHE / "conda/index"),
        platforms=[platform, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=CACHE / "conda/packages", show_progress=False)


@dataclass(frozen=True)
class Guest:
    kernel: str  # a key of SUITES
    arch: str = "amd64"
    flavour: str = ""  # "-16k", for pages of that size

    def __str__(self):
        return f"{self.kernel}-{self.arch}{self.flavour}"

    def python(self, name):
        """The path, in the guest, of "debian" or of a conda-forge release from 3.13 on."""
        if name == "debian" or self.arch == HOST_ARCH:
            return Python(name).path

        def install(prefix):
            asyncio.run(install_python(name, self.arch, prefix))
            compile_library(name, prefix)  # what comes with it is stale once installed

        return cached(f"python-{self.arch}/{name}", install) / "bin/python"

    def download(self, directory):
        with tempfile.TemporaryDirectory(dir=directory) as scratch:
            apt = Apt(Path(scratch, "apt"), SUITES[self.kernel], self.arch)
            tree = Path(scratch, "tree")
            release = self.kernel.replace(".", r"\.") + r"\.[0-9]+(-[0-9]+|\+deb[0-9]+)"
            apt.unpack(apt.newest(f"^linux-image-{release}-{self.arch}{self.flavour}$"), tree)
            apt.unpack("busybox-static", tree)
            shutil.copy(next(tree.glob("boot/vmlinuz-*")), directory / "vmlinuz")
            shutil.copy(next(tree.glob("**/bin/busybox")), directory)
            (directory / "modules").mkdir()
            for at, (name, image) in enumerate(modules_in_order(tree).items()):
                (directory / f"modules/{at:02}-{name}.ko").write_bytes(image)

    def files(self):
        """The directory with its vmlinuz, busybox and modules."""
        return cached(f"kernel/{self}", self.download)

    def run(self, script, share, *, timeout=240, usr=None, cpus=1, boot=""):
        """Boots, runs `script` as root in the writable directory `share`, and powers off.

        `usr` is the directory to have as /usr, and `boot` adds to the kernel's command line.
        Returns a CompletedProcess with the script's status, stdout and stderr.
        """
        files = self.files()
        machine = MACHINES[self.arch]
        if not usr and self.arch != HOST_ARCH:
            usr = sysroot(self.arch) / "usr"
        with tempfile.TemporaryDirectory() as directory:
            job = Path(directory)
            (job / "script").write_text(f"cd {shlex.quote(str(share))} || exit\n{script}\n")
            (job / "mounts").write_text(mount_commands(share, usr))
            pack_initramfs(files, job / "initramfs")
            command = [
                *machine.qemu.split(),
                *("-accel", "tcg", "-m", "1024", "-nodefaults", "-nic", "none", "-display", "none"),
                # Its clock counts instructions, so a busy host only makes it take longer.
                *("-icount", "shift=3", "-smp", str(cpus)),
                *("-serial", "stdio", "-no-reboot"),
                *("-kernel", files / "vmlinuz", "-initrd", job / "initramfs"),
                *("-append", f"console={machine.console} quiet panic=-1 mitigations=off {boot}"),
                *virtfs("root", "/", "readonly=on"),
                *virtfs("job", job),
                *virtfs("share", share),
            ]
            qemu = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout
            )
            # QEMU exits with 0 whatever happened inside.
            console = (qemu.stdout + qemu.stderr).decode(errors="replace")
            assert (job / "status").exists(), f"the guest did not finish:\n{console}"
            status, stdout, stderr = (
                (job / name).read_text(errors="replace") for name in ("status", "stdout", "stderr")
            )
            return subprocess.CompletedProcess(script, int(status), stdout, stderr)


GUESTS = [Guest("5.10"), Guest("6.1"), Guest("6.12"), Guest("6.1", "arm64")]
