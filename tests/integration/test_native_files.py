"""Where native frames get their names, and what comes of files and stacks that are damaged."""

import os
import re
import shutil
import subprocess

import pytest

from support.attach import Recorder
from support.guest import Guest
from support.native import SOURCES, build_library, in_order, is_whole, let_run, observe
from support.paths import PYBPF, TARGETS
from support.pybpf import Folded, pybpf
from support.pythons import Python

PYTHON = Python("3.13")
NAMED = in_order("drive", "work", "hidden_leaf")


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("native") / "libwork.so", "-g")


@pytest.fixture
def library(original, tmp_path):
    return shutil.copy(original, tmp_path)


@pytest.fixture
def watch(processes, tmp_path):
    def watch(library, *flags, name="work"):
        target = processes.target(PYTHON, "native_library.py", library, name)
        return observe(processes, tmp_path, target.pid, "--native", *flags, seconds=0.2)

    return watch


def split(library, debug):
    run("objcopy", "--only-keep-debug", library, debug)
    run("strip", library)


def build_id(library):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", library))[1]


def section(library, name):
    found = re.search(rf" {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", library))
    return int(found[1], 16), int(found[2], 16)


def overwrite(library, offset, data):
    with open(library, "r+b") as file:
        file.seek(offset)
        file.write(data)


def test_a_frame_without_a_symbol_keeps_offset_and_build_id(library, processes, tmp_path):
    symbol = re.search(r"(\w+) (\w+) t hidden_leaf", run("nm", "-S", library))
    start, size = int(symbol[1], 16), int(symbol[2], 16)
    run("strip", library)
    target = processes.target(PYTHON, "native_library.py", library, "work")
    stacks = observe(processes, tmp_path, target.pid, "-n").stacks
    offsets = [re.fullmatch(r"(0x\w+) \(libwork.so\)", stack[-1]) for stack in stacks.elements()]
    inside = [found for found in offsets if found and 0 <= int(found[1], 16) - start < size]
    assert len(inside) > 0.9 * len(offsets)
    pybpf("record", "-n", "-d", 0.3, "-o", tmp_path / "out.pb.gz", "-p", target.pid)
    assert build_id(library) in run("zcat", tmp_path / "out.pb.gz", errors="replace")


def test_mini_debug_info(library, watch, tmp_path):
    split(library, tmp_path / "mini")
    run("strip", "--strip-debug", tmp_path / "mini")
    run("xz", tmp_path / "mini")
    run("objcopy", "--add-section", f".gnu_debugdata={tmp_path}/mini.xz", library)
    assert watch(library).stacks.share(NAMED) > 0.9


@pytest.mark.parametrize("with_id", [True, False])
def test_a_debug_link_is_followed_only_to_the_right_file(with_id, watch, tmp_path):
    flags = [] if with_id else ["-Wl,--build-id=none"]
    library, debug = build_library(tmp_path / "libwork.so", *flags), tmp_path / "work.debug"
    split(library, debug)
    run("objcopy", f"--add-gnu-debuglink={debug}", library)
    assert watch(library).stacks.share(NAMED) > 0.9
    split(build_library(tmp_path / "other.so", "-DNAME=play", *flags), debug)
    assert not watch(library).stacks.under("hidden_leaf")


def test_a_debug_file_by_build_id_in_the_targets_namespace(library, processes, tmp_path):
    name = build_id(library)
    debug = tmp_path / f"lib/debug/.build-id/{name[:2]}/{name[2:]}.debug"
    debug.parent.mkdir(parents=True)
    split(library, debug)
    script = f'mount --bind {tmp_path}/lib/debug /usr/lib/debug && exec "$@"'
    command = [PYTHON, TARGETS / "native_library.py", library, "work"]
    target = processes.start("unshare", "--mount", "sh", "-c", script, "sh", *command)
    assert target.stdout.readline() == "ready\n"
    assert observe(processes, tmp_path, target.pid, "-n").stacks.share(NAMED) > 0.9


def test_lines_and_inlined_functions(library, watch):
    lines = (SOURCES / "work.c").read_text().splitlines()
    calling, inlined = (
        next(at + 1 for at, line in enumerate(lines) if f"the {word} line" in line)
        for word in ("calling", "inlined")
    )
    leaves = [f"inlined_loop (work.c:{line})" for line in (inlined, inlined + 1)]
    stacks = watch(library, "--native-lines").stacks
    assert (
        stacks.share(lambda s: s[-2] == f"hidden_leaf (work.c:{calling})" and s[-1] in leaves) > 0.9
    )
    assert not watch(library).stacks.under("inlined_loop")


def test_a_replaced_library_lends_no_names(library, processes, tmp_path):
    old = processes.target(PYTHON, "native_library.py", library, "work")
    os.replace(build_library(tmp_path / "new.so", "-DNAME=play"), library)
    new = processes.target(PYTHON, "native_library.py", library, "play")
    stacks = observe(processes, tmp_path, old.pid, "-n", "--processes", "-p", new.pid).stacks
    for target, name in ((old, "work"), (new, "play")):
        own = stacks.where(lambda stack, pid=target.pid: str(pid) in stack[0])
        assert own.share(lambda stack, name=name: f"{name} (libwork.so)" in stack) > 0.9


def test_dlclose_and_dlopen_at_the_same_address(library, processes, tmp_path):
    other = build_library(tmp_path / "libplay.so", "-g", "-DNAME=play")
    target = processes.target(PYTHON, "native_library.py", library, "work")
    recorder = Recorder(processes, tmp_path, "-n", "-r", 1999, "-p", target.pid)
    places = set()
    for path, name in [(other, "play"), (library, "work")] * 3 + [(other, "play")]:
        print(path, name, file=target.stdin, flush=True)
        assert target.stdout.readline() == "ready\n"
        places.add(run("grep", f"r-xp.*{path}", f"/proc/{target.pid}/maps").split()[0])
        let_run(target.pid, 0.25 if name == "play" else 0.03)
    stacks = recorder.stop().stacks
    assert len(places) == 1
    assert stacks.share(lambda stack: "play (libplay.so)" in stack) > 0.6
    assert stacks.share(lambda stack: "work (libwork.so)" in stack) > 0.03


def assert_cut_short(recording, reason):
    """The damage is marked where it is, and the Python frames beyond it are still right."""
    order = in_order("<module>", "drive", "[truncated]")
    assert recording.stacks.share(order) > 0.9
    assert recording.counted(reason) > 0.9 * recording.stacks.total()


@pytest.mark.parametrize("filler", [b"\xff", b"\x0f"])
def test_a_malformed_unwind_table(filler, library, watch):
    offset, size = section(library, ".eh_frame")
    overwrite(library, offset + 16, filler * (size - 16))
    assert_cut_short(watch(library), "malformed file")


def test_a_truncated_file(library, processes, tmp_path):
    target = processes.target(PYTHON, "native_library.py", library, "work")
    offset, _ = section(library, ".data")
    os.truncate(library, offset)
    stacks = observe(processes, tmp_path, target.pid, "-n").stacks
    assert stacks.share(lambda stack: in_order("drive")(stack) and "libwork" in stack[-1]) > 0.9


def test_a_file_whose_header_is_overwritten(library, processes, tmp_path):
    target = processes.target(PYTHON, "native_library.py", library, "work")
    overwrite(library, 4, b"\xff" * 60)
    assert_cut_short(observe(processes, tmp_path, target.pid, "-n"), "malformed file")


@pytest.mark.parametrize("name", ["frame_loop", "wild_return"])
@pytest.mark.parametrize("method", ["auto", "fp"])
def test_a_corrupt_stack(name, method, watch, tmp_path):
    library = build_library(tmp_path / "libwork.so", "-O0")
    recording = watch(library, "--unwind", method, name=name)
    assert_cut_short(recording, "corrupt native stack" if method == "auto" else "cannot be unwound")
    assert max(map(len, recording.stacks)) < 50


@pytest.mark.parametrize(
    ("kind", "leaf", "reason"),
    [
        ("sound", "made", None),
        ("shared", "made", None),
        ("device", "made", None),
        ("stale", "[unknown]", "could not be named"),
        ("malformed", "[truncated]", "malformed perf map"),
    ],
)
def test_a_perf_map_in_the_targets_namespaces(kind, leaf, reason, processes, tmp_path):
    script = 'exec 3<"$2"; mount -t tmpfs tmpfs /tmp && exec "$1" /dev/fd/3 "$3"'
    unshare = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh"]
    outer = processes.start(*unshare, Python("debian"), TARGETS / "native_generated.py", kind)
    assert outer.stdout.readline() == "ready\n"
    pid = int(run("cat", f"/proc/{outer.pid}/task/{outer.pid}/children"))
    recording = observe(processes, tmp_path, pid, "-n")
    order = in_order("Py_RunMain", "drive", "ffi_call")
    assert recording.stacks.share(lambda stack: order(stack) and stack[-1].startswith(leaf)) > 0.9
    assert not reason or recording.counted(reason) > 0.9 * recording.stacks.total()
    assert "\x1b" not in "".join(map("".join, recording.stacks))


@pytest.mark.full
@pytest.mark.parametrize("kernel", ["5.10", "6.1", "6.12"])
def test_older_kernels(kernel, tmp_path):
    script = f"""
        mkfifo /tmp/ready
        /usr/bin/python3 {TARGETS}/native_calls.py compress 1000 >/tmp/ready &
        read line </tmp/ready
        {PYBPF} record --native -r 49 -d 1 -o out.folded -p $! &&
        kill -STOP $! && {PYBPF} dump --native -p $!
    """
    result = Guest(kernel).run(script, tmp_path)
    assert result.returncode == 0, result.stderr
    stacks = Folded.parse((tmp_path / "out.folded").read_text())
    assert stacks.under("deflate").share(lambda s: is_whole(s) and in_order("compress")(s)) == 1
    assert "Py_RunMain" in result.stdout
