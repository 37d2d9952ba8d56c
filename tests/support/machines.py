"""A whole Debian 12 with systemd as its init: in namespaces of this kernel, or on its own in QEMU.

Each is given directories of the host's as /srv/NAME, to read, and runs shell scripts as root.
"""

import base64
import contextlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from support import debian
from support.builds import HOST_ARCH
from support.guest import MACHINES
from support.targets import Processes, wait_until

NEEDLESS = ("getty.target", "timers.target", "podman-auto-update.service", "podman-restart.service")

# These would change the host's kernel, or wait for hardware that is not there.
MASKED = (
    *NEEDLESS,
    *("systemd-sysctl.service", "systemd-modules-load.service", "systemd-binfmt.service"),
    *("systemd-random-seed.service", "systemd-pstore.service", "systemd-remount-fs.service"),
    *("sys-kernel-config.mount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount"),
    *("sys-fs-fuse-connections.mount", "dev-hugepages.mount", "proc-sys-fs-binfmt_misc.automount"),
    *("systemd-journald-audit.socket", "modprobe@.service"),
)

# Whatever those miss cannot be done either: the kernel's settings are read-only, there is no real
# device, and the capabilities for modules, clocks and hardware are gone.
ENTER = """
set -e
mount -t tmpfs tmpfs .
cd "$PWD"
mkdir upper work root
mount -t overlay -o "lowerdir=$BASE,upperdir=upper,workdir=work" overlay root
cd root
mount -t proc proc proc
for path in proc/sys proc/sysrq-trigger proc/irq proc/bus; do
    [ ! -e $path ] || mount --bind -o ro $path $path
done
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
for path in dev run var/lib/containers; do
    mkdir -p $path; mount -t tmpfs -o mode=755 tmpfs $path
done
for name in null zero full random urandom tty; do cp -a /dev/$name dev; done
mkdir dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
for unit in $MASKED; do ln -sf /dev/null etc/systemd/system/$unit; done
{shares}
pivot_root . mnt
umount --lazy /mnt
exec env -i container=other setpriv --bounding-set=$WITHHELD /lib/systemd/systemd
"""
WITHHELD = "-sys_module,-sys_time,-sys_rawio,-sys_boot,-mac_admin,-audit_control,-wake_alarm"

# The guest answers each line on a virtio port, a script, with the status and output.
SHELL = """#!/bin/sh
until [ -e /dev/virtio-ports/shell ]; do sleep 1; done
exec <>/dev/virtio-ports/shell >&0
echo ready
while read -r script; do
    echo "$script" | base64 -d >/run/script
    sh -e /run/script </dev/null >/run/stdout 2>/run/stderr
    echo "$? $(base64 -w0 /run/stdout) $(base64 -w0 /run/stderr)"
done
"""
SHELL_UNIT = """[Unit]
After=multi-user.target
FailureAction=poweroff-immediate
[Service]
ExecStart=/srv/shell
StandardOutput=kmsg+console
"""


class Machine(Processes):
    timeout_s = 60  # in seconds, for whatever a test waits for

    def attempt(self, script):
        """Returns a CompletedProcess, with bytes."""
        raise NotImplementedError

    def run(self, script):
        result = self.attempt(script)
        assert result.returncode == 0, (script, result.stdout[-3000:], result.stderr[-3000:])
        return result.stdout.decode()

    def write(self, path, text):
        self.run(f"mkdir -p {Path(path).parent}; printf %s {shlex.quote(text)} >{path}")


def remove_cgroups(top):
    for directory, _, _ in os.walk(top, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(directory)
    return not top.exists()


class Namespaces(Machine):
    def boot(self, shares):
        command = ["findmnt", "--noheadings", "--first-only", "-t", "cgroup2", "-o", "TARGET"]
        hierarchy = subprocess.check_output(command, text=True).strip()
        cgroup = Path(tempfile.mkdtemp(prefix="pybpf-machine-", dir=hierarchy))
        cgroup.chmod(0o755)
        self.callback(wait_until, lambda: remove_cgroups(cgroup), "its cgroups to empty")

        mounts = (
            f"mkdir srv/{name}; mount --bind -o ro {shlex.quote(str(path))} srv/{name}"
            for name, path in shares.items()
        )
        variables = {"BASE": debian.host_root(), "MASKED": " ".join(MASKED), "WITHHELD": WITHHELD}
        unshare = self.start(
            *("sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup),
            *("unshare", "--pid", "--fork", "--kill-child"),
            *("--mount", "--net", "--uts", "--ipc", "--cgroup"),
            *("sh", "-c", ENTER.format(shares="\n".join(mounts))),
            cwd=self.enter_context(tempfile.TemporaryDirectory()),
            env={**os.environ, **variables},
        )

        def init():
            assert unshare.poll() is None, "systemd did not start"
            children = Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children").read_text().split()
            return (
                children
                and Path(f"/proc/{children[0]}/comm").read_text() == "systemd\n"
                and children[0]
            )

        self.init = wait_until(init, "systemd", self.timeout_s)
        self.cgroup = cgroup / "init.scope"
        wait_until(
            lambda: self.attempt("systemctl is-active multi-user.target").returncode == 0,
            "the boot",
            self.timeout_s,
        )

    def attempt(self, script):
        join = f"[ ! -d {self.cgroup} ] || echo $$ >{self.cgroup}/cgroup.procs"
        enter = f'exec nsenter --all --target {self.init} setpriv --bounding-set={WITHHELD} "$@"'
        return subprocess.run(
            ["sh", "-c", f"{join}; {enter}", "sh", "sh", "-ec", script],
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", "HOME": "/root"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=self.timeout_s,
        )


class Qemu(Machine):
    """Debian's kernel and initramfs with their default settings, on ext4, with two CPUs."""

    timeout_s = 600

    def make_disk(self, directory, shares):
        root, disk = directory / "root", directory / "disk"
        subprocess.run(["cp", "-a", debian.guest_root(), root], check=True)
        for name, path in shares.items():
            subprocess.run(["cp", "-a", f"{path}/.", root / "srv" / name], check=True)
        (root / "srv/shell").write_text(SHELL)
        (root / "srv/shell").chmod(0o755)
        units = root / "etc/systemd/system"
        (units / "shell.service").write_text(SHELL_UNIT)
        (units / "multi-user.target.wants/shell.service").symlink_to("../shell.service")
        for unit in NEEDLESS:
            (units / unit).symlink_to("/dev/null")
        subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", root, disk, "3G"], check=True)
        subprocess.run(["rm", "-r", root], check=True)
        return disk

    def boot(self, shares):
        machine, boot = MACHINES[HOST_ARCH], debian.guest_root() / "boot"
        directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        disk = self.make_disk(directory, shares)
        self.qemu = self.start(
            *machine.qemu.split(),
            *("-accel", "tcg", "-m", "2048", "-smp", "2", "-nodefaults", "-no-reboot"),
            *("-nic", "none", "-display", "none", "-serial", f"file:{directory}/console"),
            *("-chardev", "stdio,id=shell", "-device", "virtio-serial-pci"),
            *("-device", "virtserialport,chardev=shell,name=shell"),
            *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
            *("-kernel", max(boot.glob("vmlinuz-*")), "-initrd", max(boot.glob("initrd.img-*"))),
            "-append",
            f"root=/dev/vda rw console={machine.console} panic=-1",
        )
        console = directory / "console"
        assert self.qemu.stdout.readline().endswith("ready\n"), console.read_text(errors="replace")

    def attempt(self, script):
        print(base64.b64encode(script.encode()).decode(), file=self.qemu.stdin, flush=True)
        status, *output = self.qemu.stdout.readline().removesuffix("\n").split(" ")
        return subprocess.CompletedProcess(script, int(status), *map(base64.b64decode, output))
