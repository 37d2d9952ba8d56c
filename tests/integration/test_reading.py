"""What `report` reads: folded stacks however they were saved, other tools' files, bad input."""

import gzip
import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.paths import TARGETS
from support.pprof import Pprof, go_pprof, go_top
from support.pybpf import Folded, pybpf
from support.saved import EVERY_KIND, folded, refusal, save, table

TOOLS = Path(sys.executable).parent
WORKLOAD = TARGETS / "two_functions.py"

SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "joined with boms": lambda text: "".join(f"\ufeff{x}" for x in text.splitlines(True)),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-le"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \t\n\n"),
    "no last newline": str.rstrip,
    "tabs and padding": lambda text: re.sub(r" (\d+)\n", r"\t\1  \n", text),
    "comments": lambda text: f"# made at 12\n{text}#end",
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip members": lambda text: b"".join(gzip.compress(x.encode()) for x in text.splitlines(True)),
    "gzipped utf-16": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_folded_reads_the_same_however_it_was_saved(tmp_path, way):
    path = save(tmp_path, "misleading.svg", SAVED_AS[way](EVERY_KIND))
    assert folded(path) == Folded.parse(EVERY_KIND)


def test_folded_to_pprof_and_back_gives_the_same_lines(tmp_path):
    pybpf("report", "-", "-o", tmp_path / "p.pb.gz", input=EVERY_KIND)
    assert pybpf("report", "-f", "raw", tmp_path / "p.pb.gz").stdout == EVERY_KIND
    kinds = {f["name"]: f["kind"] for f in table(tmp_path / "p.pb.gz")["functions"]}
    assert [kinds[name] for name in ("total", "pack", "deflate", "do_syscall_64", "[gc]")] == [
        "python",
        "python",
        "native",
        "kernel",
        "marker",
    ]


PIECES = [
    "a",
    "é",
    "😀",
    " ",
    "(",
    ")",
    " (",
    ":",
    "10",
    "7",
    ".py",
    "[",
    "]",
    "_[j]",
    "_[i]",
    "_[k]",
]
FRAMES = st.lists(st.sampled_from(PIECES), max_size=8).map(lambda p: "".join(p).strip() or "f")


@given(st.dictionaries(st.lists(FRAMES, min_size=1).map(tuple), st.integers(1, 2**50), min_size=1))
def test_any_frame_survives_pprof(stacks):
    text = "".join(f"{';'.join(stack)} {count}\n" for stack, count in stacks.items())
    saved = pybpf("report", "-", "-f", "pprof", "-o", "-", input=text.encode(), text=False).stdout
    back = pybpf("report", "-", "-f", "folded", input=saved, text=False).stdout
    assert Folded.parse(back.decode()) == stacks


@pytest.mark.parametrize("line", ["main;work", "main -3", "main 1,000", "12", "main 3x", "a 1e3"])
def test_a_malformed_line_is_named(line):
    assert "stdin, line 3" in refusal("-", input=f"main 1\n\n{line}\nmain 2\n")


def test_flamegraph_scripts():
    text = "java;start_thread;Foo.bar_[j];sys_read_[k]; 2.6\n 4\n#f (a.py:1) 2\nidle 0\n"
    result = pybpf("report", "-", "-f", "folded", input=text)
    assert (
        result.stdout
        == "#f (a.py:1) 2\n[unknown] 4\njava;start_thread;Foo.bar_[j];sys_read_[k] 3\n"
    )
    assert "rounded" in result.stderr


def test_two_counts_a_line_get_a_warning():
    assert "two counts" in pybpf("report", "-", input="a 1 2\nb 3 4\n").stderr
    assert "two counts" not in pybpf("report", "-", input="worker 1 2\nb 4\n").stderr


def test_line_zero_is_no_line():
    assert folded("-", input="f (a.py:0) 1\nf (a.py) 2\n") == {("f (a.py)",): 3}


def counts_in(path):
    lines = [x for x in path.read_text().splitlines() if x.strip() and not x.startswith("#")]
    return [(line, int(line.rsplit(" ", 1)[1].split(",")[0])) for line in lines]


def assert_read_as_python(path, mention):
    """Our totals are those of the file's own lines."""
    report = table(path)
    first = next(f for f in report["functions"] if f["name"] == "first")
    assert report["total"] == sum(count for _, count in counts_in(path))
    assert first["total"] == sum(count for line, count in counts_in(path) if mention in line)
    assert first["kind"] == "python" and first["filename"].endswith(WORKLOAD.name)
    return report


def run(*command):
    return subprocess.run(command, capture_output=True, timeout=60)


def test_py_spy(tmp_path):
    path = tmp_path / "spy"
    options = ["-f", "raw", "-t", "-s", "-o", path]
    run(TOOLS / "py-spy", "record", *options, "--", "/usr/bin/python3", WORKLOAD, "0.4")
    assert_read_as_python(path, ";first (")


@pytest.mark.parametrize(("flag", "unit"), [("-s", "cpu"), ("-f", "wall")])
def test_austin(tmp_path, flag, unit):
    path = tmp_path / "austin"
    run(TOOLS / "austin", flag, "-i", "2ms", "-o", path, "/usr/bin/python3", WORKLOAD, "0.3")
    assert assert_read_as_python(path, ":first:")["unit"] == f"{unit}/microseconds"
    pid = re.search(r"^P(\d+);", path.read_text(), re.M)[1]
    assert {stack[0] for stack in folded(path, "--processes")} == {f"[process {pid}]"}


@pytest.mark.pythons("3.15")
def test_profiling_sampling(tmp_path, python):
    path = tmp_path / "sampling"
    run(python, "-m", "profiling.sampling", "run", "--collapsed", "-o", path, WORKLOAD, "0.3")
    assert_read_as_python(path, ":first:")


@pytest.mark.full
def test_the_go_runtimes_profiles(tmp_path):
    subprocess.run(["go", "run", TARGETS / "profiled.go", tmp_path], check=True)
    for name, ours, theirs in [
        ("cpu", [], ["-sample_index=samples"]),
        ("heap", [], ["-unit=B"]),
        ("heap", ["--sample-type", "alloc_objects"], ["-sample_index=alloc_objects"]),
    ]:
        report = table(tmp_path / name, *ours)
        total, functions = go_top(tmp_path / name, *theirs)
        mine = {f["name"]: (f["own"], f["total"]) for f in report["functions"]}
        assert report["total"] == total
        assert mine["main.work"] == functions["main.work"]
        assert mine["main.inlined"] == functions["main.inlined"]
    assert "unlike units" in refusal(tmp_path / "cpu", tmp_path / "heap")
    assert "inuse_space" in refusal(tmp_path / "heap", "--sample-type", "nope")


def test_another_producers_pprof(tmp_path):
    profile = Pprof().add(["main:1", "work:7"], 5, thread="a").add(["main:2"], 2)
    wanted = {("main (app.py:1)", "work (app.py:7)"): 5, ("main (app.py:2)",): 2}
    plain = save(tmp_path, "plain", profile.encode())
    assert folded(plain) == wanted
    assert folded(save(tmp_path, "rewritten", go_pprof("-proto", plain))) == wanted
    assert table(plain)["period_ns"] == profile.period


def test_a_truncated_pprof(tmp_path):
    whole = Pprof().add(["main", "work"], 5).encode()
    for content in (whole, gzip.compress(whole)):
        for size in (len(content) // 4, len(content) // 2, len(content) - 1):
            assert "truncated" in refusal(save(tmp_path, "cut", content[:size]))


@pytest.mark.parametrize("content", [b"", b"\n\n", gzip.compress(b""), Pprof().encode()], ids=len)
def test_an_empty_profile(tmp_path, content):
    empty = save(tmp_path, "nothing", content)
    assert "no samples" in refusal(empty)
    assert folded(empty, "-", input="a 1\n") == {("a",): 1}


@pytest.mark.parametrize(("format", "what"), [("svg", "a picture"), ("speedscope", "JSON")])
def test_a_format_that_cannot_be_read_back(format, what):
    written = pybpf("report", "-", "-f", format, "-o", "-", input="a 1\n").stdout
    assert f"stdin is {what}" in refusal("-", input=written)


def test_a_missing_file(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent")


def test_limits(tmp_path):
    os.truncate(save(tmp_path, "huge", ""), 2**30 + 1)
    assert "limit of 1024 MiB" in refusal(tmp_path / "huge")
    assert "line 1: the stack is deeper" in refusal("-", input="a;" * 65536 + "a 1")
    assert folded("-", input="a;" * 65535 + "a 1").total() == 1
    assert "deeper" in refusal(Pprof().add(["a"] * 65537, 1).write(tmp_path / "deep"))
    assert "64 KiB" in refusal(Pprof().add(["a" * 65537], 1).write(tmp_path / "long"))
    assert "negative" in refusal(Pprof().add(["a"], -1).write(tmp_path / "negative"))
    assert "2^62" in refusal("-", input=f"a {10**30}")


def test_limit_of_decompressed_size(tmp_path):
    member = zlib.compress(b"a 1\n" * 2**18, wbits=31)
    assert folded(save(tmp_path, "fits.gz", member * 33)).total() == 33 * 2**18
    assert "limit of 512 MiB" in refusal(save(tmp_path, "large.gz", member * 513))
