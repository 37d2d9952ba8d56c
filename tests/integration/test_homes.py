"""An interpreter is known by its contents, wherever and however it lives."""

import os
import re
import shutil
import socket
import subprocess
import sys
import urllib.request
from collections import Counter
from pathlib import Path

import pytest

from support.attach import Recorder
from support.cache import cached
from support.hosts import build_host
from support.paths import TARGETS
from support.pybpf import record
from support.pythons import Python
from support.targets import wait_until

DEBIAN = Python("debian")
SPINNER = [TARGETS / "deep.py", 3]
STACK = ("<module>", "descend", "descend", "descend", "spin")


def check_runs(*command, **run):
    stacks = record("--", *command, **run).stacks.functions()
    assert stacks.where(lambda stack: stack[-5:] == STACK).total() > 0.8 * 0.5 * 499
    return stacks


def check_attaches(pid):
    stacks = record("-d", 0.4, "-p", pid).stacks.functions()
    assert set(stacks) == {("<module>", "busy")}


def elf_type(path):
    return {2: "fixed", 3: "position-independent"}[Path(path).read_bytes()[16]]


def test_stripped_and_not_position_independent():
    assert elf_type(DEBIAN) == "fixed"
    assert ".symtab" not in subprocess.check_output(["readelf", "-S", DEBIAN], text=True)
    check_runs(DEBIAN, *SPINNER)


@pytest.mark.pythons("3.9", "3.14", core=("3.9",))
def test_stripped_position_independent_and_renamed(python, tmp_path):
    program = tmp_path / "webserver"
    subprocess.run(["strip", "-o", program, python.path.resolve()], check=True)
    assert elf_type(program) == "position-independent"
    prefix = python.path.parents[1]
    env = {**os.environ, "PYTHONHOME": str(prefix), "LD_LIBRARY_PATH": str(prefix / "lib")}
    check_runs(program, *SPINNER, env=env)


def test_a_shared_libpython_loaded_late(tmp_path):
    check_runs(build_host(tmp_path / "host", '-DLATE="libpython3.11.so.1.0"'), *SPINNER)


@pytest.mark.pythons("3.13", "3.8")
def test_a_shared_libpython_of_another_version(python, tmp_path):
    library = python.path.parents[1] / "lib"
    host = build_host(
        tmp_path / "host", f"-L{library}", f"-lpython{python.name}", f"-Wl,-rpath,{library}"
    )
    check_runs(host, *SPINNER, env={**os.environ, "PYTHONHOME": str(library.parent)})


UNUSED = f'-DUNUSED="{Python("3.13").path.parents[1]}/lib/libpython3.13.so"'
ODD_HOSTS = {
    "copy_relocation": ["-DCOPY", "-fno-pic", "-no-pie", "-lpython3.11"],
    "unused_loaded_after": [UNUSED, "-lpython3.11"],
    "unused_loaded_before": [UNUSED, '-DLATE="libpython3.11.so.1.0"'],
}


@pytest.mark.parametrize(
    "kind",
    [
        "copy_relocation",
        "unused_loaded_after",
        pytest.param("unused_loaded_before", marks=pytest.mark.full),
    ],
)
def test_the_runtime_that_really_runs(kind, processes, tmp_path):
    host = build_host(tmp_path / "host", *ODD_HOSTS[kind])
    if kind == "copy_relocation":
        relocations = subprocess.check_output(["readelf", "-rW", host], text=True)
        assert re.search(r"_COPY .* _PyRuntime", relocations)
    check_attaches(processes.target(host, "forever.py").pid)
    # The second time, the kernel knows the files and chooses by itself.
    twice = record("--processes", "--", "sh", "-c", '"$@"; "$@"', "sh", host, *SPINNER).stacks
    counts = Counter()
    for stack, count in twice.functions().where(lambda stack: stack[-5:] == STACK).items():
        counts[stack[0]] += count
    assert len(counts) == 2 and min(counts.values()) > 0.5 * 0.5 * 499


def test_a_host_of_two_interpreters_that_is_starting_one(processes, tmp_path):
    host = build_host(tmp_path / "host", UNUSED, "-DPAUSE", "-lpython3.11")
    target = processes.start(host, *SPINNER)
    assert target.stdout.readline() == "loaded\n"
    recorder = Recorder(processes, tmp_path, "-p", target.pid)
    print(file=target.stdin, flush=True)
    stacks = recorder.wait().stacks.functions()
    assert stacks.where(lambda stack: stack[-5:] == STACK).total() > 0.8 * 0.5 * 499


def test_a_virtual_environment_behind_a_shell_script(tmp_path):
    subprocess.run([DEBIAN, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    script = tmp_path / "start"
    script.write_text(f'#!/bin/sh\n. {tmp_path}/venv/bin/activate\npython "$@"\n')
    script.chmod(0o755)
    check_runs(script, *SPINNER)


def test_behind_uv_run(tmp_path):
    uv = Path(sys.executable).with_name("uv")
    options = ["--no-project", "--offline", "--no-cache", "--python", Python("3.13")]
    check_runs(uv, "run", *options, *SPINNER, cwd=tmp_path)


def test_a_pyinstaller_bundle():
    def bundle(directory):
        command = [DEBIAN, "-m", "PyInstaller", "--onefile", "--log-level=WARN", SPINNER[0]]
        env = DEBIAN.environment_with("pyinstaller==6.*")
        subprocess.run(command, cwd=directory, env=env, check=True)

    check_runs(cached("bundles/deep", bundle) / "dist/deep", SPINNER[1])


def test_embedded_in_uwsgi(processes, tmp_path):
    (tmp_path / "site_app.py").write_text(
        "from burn import spin\n"
        "def application(environ, start_response):\n"
        "    spin(0.2)\n"
        "    start_response('200 OK', [])\n"
        "    return [b'done']\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = processes.start(
            *("uwsgi", "--plugin", "python3", "--master", "--processes", 2, "--threads", 2),
            *("--http-socket", f"fd://{listener.fileno()}", "--module", "site_app"),
            *("--pythonpath", tmp_path, "--pythonpath", TARGETS, "--home", "/usr"),
            pass_fds=[listener.fileno()],
            stderr=subprocess.DEVNULL,
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    assert urllib.request.urlopen(url, timeout=30).read() == b"done"
    recorder = Recorder(processes, tmp_path, "-p", server.pid)
    for _ in range(3):
        urllib.request.urlopen(url, timeout=30).read()
    assert recorder.stop().stacks.functions()["application", "spin"] > 0.8 * 0.6 * 499


@pytest.mark.parametrize("change", ["renamed", "deleted", "replaced"])
def test_a_binary_that_changed_on_disk(change, processes, tmp_path):
    program = tmp_path / "python3"
    shutil.copy(DEBIAN, program)
    target = processes.target(program, "forever.py", env={**os.environ, "PYTHONHOME": "/usr"})
    program.rename(tmp_path / "old")
    if change != "renamed":
        (tmp_path / "old").unlink()
    if change == "replaced":
        shutil.copy(Python("3.14"), program)
    check_attaches(target.pid)


def test_inside_mount_user_and_nested_pid_namespaces(processes, tmp_path):
    """On the host, the interpreter's path leads to another Python altogether."""
    shutil.copy(Python("3.14"), tmp_path / "python3")
    script = f"""
        mount -t tmpfs none {tmp_path} && cp {DEBIAN.path} {tmp_path}/python3 &&
        PYTHONHOME=/usr exec unshare --pid --fork {tmp_path}/python3 {TARGETS}/forever.py
    """
    unshare = ["unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork"]
    target = processes.start(*unshare, "sh", "-c", script)
    assert target.stdout.readline() == "ready\n"
    check_attaches(target.pid)


def test_on_overlayfs(processes, tmp_path):
    for name in ("lower", "upper", "work", "merged"):
        (tmp_path / name).mkdir()
    shutil.copy(DEBIAN, tmp_path / "lower/python3")
    script = f"""
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged &&
        PYTHONHOME=/usr exec merged/python3 {SPINNER[0]} {SPINNER[1]}
    """
    check_runs("unshare", "--mount", "sh", "-c", script, cwd=tmp_path)


def test_a_process_whose_main_thread_has_exited(processes):
    script = (
        "import ctypes, threading\n"
        "def busy():\n"
        "    while 'zombie' not in open('/proc/self/status').read(): pass\n"
        "    print('ready', flush=True)\n"
        "    while True: pass\n"
        "threading.Thread(target=busy).start()\n"
        "ctypes.CDLL(None).syscall(60, 0)\n"
    )
    target = processes.start(DEBIAN, "-c", script)
    assert target.stdout.readline() == "ready\n"
    assert record("-d", 0.4, "-p", target.pid).stacks.share(lambda s: "busy" in s[-1]) == 1


@pytest.mark.parametrize("linking", ["-rdynamic", "-static"])
def test_each_musl_thread_finds_its_own_state(linking, processes, tmp_path):
    headers = Python("3.10").path.parents[1] / "include/python3.10"
    build = ["musl-gcc", linking, f"-I{headers}", f"-I{headers}/internal", "-o", tmp_path / "musl"]
    subprocess.run([*build, TARGETS / "musl_threads.c"], check=True)
    target = processes.start(tmp_path / "musl")
    assert target.stdout.readline() == "ready\n"
    wait_until(
        lambda: (
            len(
                {path.read_text() for path in Path(f"/proc/{target.pid}").glob("task/*/comm")}
                - {"musl\n"}
            )
            == 3
        ),
        "the threads",
    )
    stacks = record("--threads", "-d", 0.6, "-p", target.pid).stacks.functions()
    assert set(stacks) == {(f"[thread {name}]", name) for name in ("one", "two", "three")}
