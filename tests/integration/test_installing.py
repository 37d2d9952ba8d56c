"""The static binary, the archives, the Debian package and `make install`, used as people do."""

import hashlib
import os
import shutil
import subprocess
import tarfile

import pytest

from support import builds
from support.cache import cached
from support.guest import MIRROR
from support.paths import ROOT, TARGETS
from support.pybpf import Folded, pybpf

pytestmark = pytest.mark.timeout(1200)

MAIN_JOB = "record -f folded -o - -- /usr/bin/python3 kernel_stack.py 2 0.3"
STACK = ("<module>", "descend", "descend", "Source.produce", "spin")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def assert_profile(output):
    assert set(Folded.parse(output.removeprefix("ready\n")).under("spin").functions()) == {STACK}


def assert_records(program, directory, **options):
    shutil.copy(TARGETS / "kernel_stack.py", directory)
    assert_profile(run(program, *MAIN_JOB.split(), cwd=directory, **options))


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def test_the_static_binary_records_alone_with_no_environment(tmp_path):
    shutil.copy(builds.static(), tmp_path / "pybpf")
    assert_records("./pybpf", tmp_path, env={})


def test_the_static_binary_needs_no_file_of_the_hosts(tmp_path, processes):
    """Not even to name a user, whatever nsswitch.conf says."""
    target = processes.target("/usr/bin/python3", "kernel_stack.py", 2, 100)
    shutil.copy(builds.static(), tmp_path / "pybpf")
    for name in ("proc", "sys", "etc"):
        (tmp_path / name).mkdir()
    (tmp_path / "etc/nsswitch.conf").write_text("passwd: ldap [UNAVAIL=return] files\n")
    (tmp_path / "etc/passwd").write_text("superuser:x:0:0::/:/bin/sh\n")

    def inside(words):
        script = f"mount --rbind /proc proc && mount --rbind /sys sys && chroot . /pybpf {words}"
        return run("unshare", "--mount", "sh", "-c", f"{script} -p {target.pid}", cwd=tmp_path)

    assert "superuser" in inside("ps")
    assert_profile(inside("record -f folded -o - -d 0.3"))


def test_make_install_honours_prefix_and_destdir(tmp_path):
    stage = tmp_path / "a stage"
    where = [f"DESTDIR={stage}", "PREFIX=/opt/x"]
    builds.make("build/share.stamp")
    builds.make("install", *where, user=None, group=None)
    prefix = stage / "opt/x"
    assert {path.split("/")[0] for path in files_under(stage)} == {"opt"}
    assert files_under(prefix) >= {
        *("bin/pybpf", "bin/pybpf-top", "etc/pybpf/agent.conf"),
        *("share/man/man1/pybpf.1", "share/man/man1/pybpf-top.1"),
        *("share/bash-completion/completions/pybpf", "share/zsh/site-functions/_pybpf"),
        "share/fish/vendor_completions.d/pybpf.fish",
    }
    unit = (prefix / "lib/systemd/system/pybpf-agent.service").read_text()
    assert "ExecStart=/opt/x/bin/pybpf agent --config /opt/x/etc/pybpf/agent.conf\n" in unit
    assert "pybpf top" in run(prefix / "bin/pybpf-top", "--help")
    assert_records(prefix / "bin/pybpf", tmp_path)

    (prefix / "etc/pybpf/agent.conf").write_text("rate = 7\n")
    builds.make("install", *where, user=None, group=None)
    builds.make("uninstall", *where, user=None, group=None)
    assert files_under(prefix) == {"etc/pybpf/agent.conf"}
    assert (prefix / "etc/pybpf/agent.conf").read_text() == "rate = 7\n"


@pytest.mark.full
def test_make_install_from_a_clone(tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    (tmp_path / "config").write_text("[safe]\ndirectory = *\n")
    trusting = {**os.environ, "GIT_CONFIG_GLOBAL": str(tmp_path / "config")}
    run("git", "clone", "--quiet", ROOT.as_uri(), clone, env=trusting)
    run("make", "-j2", "install", "CFLAGS=-O1", f"PREFIX={prefix}", cwd=clone)
    commit = run("git", "rev-parse", "--short=12", "HEAD", cwd=clone).strip()
    (tmp_path / "elsewhere").mkdir()
    clone.rename(tmp_path / "gone")
    assert commit in run(prefix / "bin/pybpf", "--version")
    assert_records(prefix / "bin/pybpf", tmp_path / "elsewhere")
    run("make", "uninstall", f"PREFIX={prefix}", cwd=tmp_path / "gone")
    assert not files_under(prefix)


def test_make_dist_packs_both_architectures(tmp_path):
    builds.make("dist")
    dist = ROOT / "build/dist"
    sums = [line.split() for line in (dist / "SHA256SUMS").read_text().splitlines()]
    assert [name.split("-")[-1] for _, name in sums] == ["aarch64.tar.gz", "x86_64.tar.gz"]
    for digest, name in sums:
        assert hashlib.sha256((dist / name).read_bytes()).hexdigest() == digest
        with tarfile.open(dist / name) as archive:
            archive.extractall(tmp_path)
        top = tmp_path / name.removesuffix(".tar.gz")
        version = run(f"qemu-{top.name.split('-')[-1]}", top / "bin/pybpf", "--version")
        assert version == pybpf("--version").stdout
        assert {"bin/pybpf-top", "share/man/man1/pybpf-record.1"} <= files_under(top)


def bootstrap(directory):
    options = ["--quiet", "--variant=apt", "--include=python3", "--skip=cleanup/apt/lists"]
    run("mmdebstrap", *options, "bookworm", directory / "root.tar", f"deb {MIRROR} bookworm main")


@pytest.mark.full
def test_the_package_in_a_fresh_debian(tmp_path):
    builds.make("deb", env={**os.environ, "DEBFULLNAME": "Q&A/Builds", "DEBEMAIL": ""})
    version = pybpf("--version").stdout
    package = ROOT / f"build/dist/pybpf_{version.split()[1]}_{builds.HOST_ARCH}.deb"
    maintainer = run("dpkg-deb", "--field", package, "Maintainer")
    assert maintainer == "Q&A/Builds <nobody@pybpf.invalid>\n"
    assert run("lintian", "--allow-root", "--fail-on=error,warning", package) == ""

    run("tar", "-xf", cached("debian/bookworm", bootstrap) / "root.tar", "-C", tmp_path)
    shutil.copy(TARGETS / "kernel_stack.py", tmp_path)
    shutil.copy(package, tmp_path / "pybpf.deb")

    def inside(command):
        mounts = " && ".join(f"mount --rbind /{name} {name}" for name in ("proc", "sys", "dev"))
        script = f"{mounts} && chroot . {command}"
        return run("unshare", "--mount", "sh", "-c", script, cwd=tmp_path)

    inside("apt-get -qq --no-install-recommends install ./pybpf.deb")
    assert inside("pybpf --version") == version
    assert_profile(inside(f"pybpf {MAIN_JOB}"))
    assert inside("pybpf-top --help").startswith("Usage: pybpf top")
    inside("pybpf agent --config /etc/pybpf/agent.conf --check-config")
    assert (tmp_path / "lib/systemd/system/pybpf-agent.service").exists()
    assert not list(tmp_path.glob("etc/systemd/**/pybpf*"))

    inside("apt-get -qq purge pybpf")
    assert run("find", ".", "-name", "*pybpf*", cwd=tmp_path) == "./pybpf.deb\n"
