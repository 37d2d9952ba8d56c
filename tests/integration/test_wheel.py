"""The wheels, `pip install` from source, and the workflow that builds a release."""

import asyncio
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import rattler

from support import builds
from support.cache import cached
from support.paths import CACHE, ROOT, TARGETS
from support.pybpf import Folded, pybpf
from support.pythons import Python

pytestmark = pytest.mark.timeout(1200)

UV = Path(sys.executable).parent / "uv"
JOB = f"record -f folded -o - -- /usr/bin/python3 {TARGETS}/kernel_stack.py 2 0.3"


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def assert_records(*command, **options):
    output = run(*command, *JOB.split(), **options).removeprefix("ready\n")
    assert Folded.parse(output).under("Source.produce").under("spin")


def pip(python, directory, *arguments, **options):
    """Runs pip for a fresh environment in `directory`, and returns that's bin."""
    run(python, "-m", "venv", "--without-pip", directory / "venv")
    command = [python, "-m", "pip", "--python", directory / "venv/bin/python"]
    run(*command, *arguments, **{"cwd": directory, **options})
    return directory / "venv/bin"


@pytest.fixture(scope="module")
def wheels():
    builds.make("wheel")
    version = pybpf("--version").stdout.split()[1]
    found = (ROOT / "build/dist").glob(f"pybpf-{version}-py3-none-*.whl")
    return {path.stem.split("musllinux_1_1_")[1]: path for path in found}


def test_there_is_a_wheel_for_each_architecture(wheels, tmp_path):
    assert sorted(wheels) == ["aarch64", "x86_64"]
    for machine, path in wheels.items():
        with zipfile.ZipFile(path) as wheel:
            names = wheel.namelist()
            [script] = (name for name in names if name.endswith(".data/scripts/pybpf"))
            binary = Path(wheel.extract(script, tmp_path / machine))
        assert any(name.endswith("licences/libelf1") for name in names)
        binary.chmod(0o755)
        assert run(f"qemu-{machine}", binary, "--version") == pybpf("--version").stdout


@pytest.mark.pythons("3.9", "3.14", core=("3.9", "3.14"))
def test_the_wheel_records_from_a_fresh_environment(python, wheels, tmp_path):
    programs = pip(python, tmp_path, "install", "--no-index", wheels[os.uname().machine])
    assert_records(programs / "pybpf", cwd=tmp_path, env={})
    (tmp_path / "link").symlink_to(programs / "pybpf-top")
    assert run(tmp_path / "link", "--help").startswith("Usage: pybpf top")
    pip(python, tmp_path, "uninstall", "--yes", "pybpf")
    assert not [path for path in (tmp_path / "venv").rglob("*pybpf*") if path.is_file()]


def test_uvx_runs_the_wheel_by_its_whole_path(wheels, tmp_path):
    """That is how the manual has sudo find it."""
    options = ["--offline", "--cache-dir", tmp_path, "--python", Python("debian")]
    wheel = wheels[os.uname().machine]
    path = run(UV, "tool", "run", *options, "--from", wheel, "sh", "-c", "command -v pybpf")
    assert_records(path.strip(), cwd=tmp_path, env={})


def test_pip_installs_the_checkout(tmp_path):
    # As the checkout's owner, so that root leaves nothing in it.
    builds.make("build/wheel/local")
    with builds.locked():
        programs = pip(Python("3.14"), tmp_path, "install", ".", cwd=ROOT)
        shutil.rmtree(ROOT / "build/wheel/local")
    assert_records(programs / "pybpf", cwd=tmp_path)


@pytest.mark.full
def test_pip_installs_a_git_url(tmp_path):
    (tmp_path / "config").write_text("[safe]\ndirectory = *\n")
    environment = {**os.environ, "GIT_CONFIG_GLOBAL": str(tmp_path / "config"), "CFLAGS": "-O1"}
    programs = pip(Python("3.9"), tmp_path, "install", f"git+{ROOT.as_uri()}", env=environment)
    commit = run("git", "rev-parse", "--short=12", "HEAD", cwd=ROOT, env=environment).strip()
    assert commit in run(programs / "pybpf", "--version")
    assert_records(programs / "pybpf", cwd=tmp_path)


async def install_actionlint(prefix):
    gateway = rattler.Gateway(cache_dir=CACHE / "conda/index")
    virtual = rattler.VirtualPackage.detect()
    records = await rattler.solve(
        ["conda-forge"], ["actionlint ==1.7.12"], gateway=gateway, virtual_packages=virtual
    )
    await rattler.install(records, prefix, cache_dir=CACHE / "conda/packages", show_progress=False)


def test_the_release_workflow_passes_actionlint():
    prefix = cached("actionlint-1.7.12", lambda prefix: asyncio.run(install_actionlint(prefix)))
    run(prefix / "bin/actionlint", ROOT / ".github/workflows/release.yml", cwd=ROOT)
