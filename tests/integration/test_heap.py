"""pybpf heap, against what the target's own tracemalloc and collector say."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import builds
from support.ground import on_servers
from support.guest import Guest
from support.paths import PYBPF, TARGETS
from support.pybpf import Folded, pybpf
from support.pythons import CPYTHONS, Python

DEBIAN = Python("debian")
PROMISED = ("debian", "3.9", "3.13", "3.14t", "3.15")
MEGABYTE = 10**6
NUMPY = {"debian": "1.26.4", "3.9": "2.0.2"}
GREENLET = {"debian": "2.0.2", "3.9": "3.2.4", "3.13": "3.1.1"}

# What heap_holders.py can fill, and the path that must be given for it.
PATHS = {
    "dict": "__main__.SESSIONS",
    "nested": "__main__.BY_SHARD",
    "class": "__main__.Registry.instances",
    "lru_cache": "__main__.lookup",
    "closure": "__main__.recorder.__closure__[seen]",
    "attribute": "__main__.app.service.store.rows",
    "exception": "__main__.ERRORS",
    "task": "asyncio.all_tasks()[never_finishes]",
    "handler": "logging.Logger.manager.loggerDict[*].handlers",
    "buffer": "__main__.BUFFERS",
    "text": "__main__.TEXTS",
    "slots": "__main__.SLOTTED",
    "materialised": "__main__.MATERIALISED",
    "set": "__main__.UNIQUE",
    "deque": "__main__.RECENT",
    "ordered": "__main__.ORDERED",
    "default": "__main__.with_default.__defaults__[*]",
    "generator": "__main__.collector.collect.<locals>.gathered",
    "local": "__main__.local.kept",
    "chain": "__main__.chain",
    "frame": "__main__.main.<locals>.on_stack",
}


def heap(pid, *flags):
    [report] = json.loads(pybpf("heap", "--json", "--no-children", "-p", pid, *flags).stdout)
    assert report["pid"] == pid
    return report


def plant(processes, python, *names, **popen):
    target = processes.target(python, "heap_holders.py", "plant", *names, **popen)
    return target, json.loads(target.stdout.readline())


def largest_part(report, key="bytes"):
    return max(report["parts"], key=lambda part: report["parts"][part][key])


def kilobytes(pid, file, key):
    return int(re.search(rf"^{key}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.M)[1])


@pytest.mark.pythons(*CPYTHONS, core=PROMISED)
def test_holders_and_types_are_those_that_the_target_counts(processes, python):
    target, truth = plant(processes, python, *PATHS)
    report = heap(target.pid)

    largest = [each for each in report["holders"] if not each["path"].startswith("<interpreter>")]
    holders = {each["path"]: each["bytes"] for each in largest[: len(PATHS)]}
    assert set(holders) == set(PATHS.values())
    for name, path in PATHS.items():
        assert holders[path] == pytest.approx(truth["bytes"][name], rel=0.15), name
    assert list(holders.values()) == sorted(holders.values(), reverse=True)

    counts = {each["name"]: each["count"] for each in report["types"]}
    for name in ("Session", "Slotted", "Materialised", "Text", "Link", "Part", "NullHandler"):
        assert counts[name] == truth["counts"][name], name
    assert sum(each["bytes"] for each in report["types"]) == report["reached_bytes"]
    assert sum(part["bytes"] for part in report["parts"].values()) == report["resident_bytes"]
    resident = 1024 * kilobytes(target.pid, "smaps_rollup", "Rss")
    assert report["resident_bytes"] == pytest.approx(resident, rel=0.02)
    assert report["partial"] == []
    assert report["skipped"] < 10


@pytest.mark.pythons(*PROMISED)
def test_a_buffer_with_two_views_counts_once(processes, python):
    environment = python.environment_with(f"numpy=={NUMPY.get(python.name, '2.5.5')}")
    target, truth = plant(processes, python, "ndarray", env=environment)
    top = heap(target.pid)["holders"][0]
    assert (top["path"], top["item_type"]) == ("__main__.ARRAYS", "ndarray")
    assert top["bytes"] == pytest.approx(truth["bytes"]["ndarray"], rel=0.15)


@pytest.mark.pythons(*PROMISED)
def test_parked_greenlets_hold_their_variables(processes, python):
    environment = python.environment_with(f"greenlet=={GREENLET.get(python.name, '3.5.6')}")
    target, _ = plant(processes, python, "greenlet", env=environment)
    top = heap(target.pid)["holders"][0]
    assert (top["path"], top["type"]) == ("<greenlets>", "greenlet")
    assert top["bytes"] == pytest.approx(2000 * 10_000, rel=0.15)


def line_of(path, text):
    [number] = [n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line]
    return number


# The text of the innermost line that adds, for each holder that is one container.
ADDERS = {
    "dict": "= session = Session(number)",
    "nested": "BY_SHARD[number % 8]",
    "class": "Registry.instances.append",
    "lru_cache": "    lookup(number)",
    "closure": "seen.append",
    "attribute": "rows.append",
    "exception": "ERRORS.append",
    "handler": ".addHandler",
    "set": "UNIQUE.add",
    "deque": "RECENT.appendleft",
    "frame": "on_stack.append",
    "task": None,
}


@pytest.mark.pythons(*PROMISED)
@pytest.mark.parametrize(
    "name",
    [
        name if name in ("nested", "handler") else pytest.param(name, marks=pytest.mark.full)
        for name in ADDERS
    ],
)
def test_the_top_grower_comes_with_the_line_that_adds(processes, python, name):
    target = processes.target(python, "heap_holders.py", "grow", name)
    report = heap(target.pid, "-d", 1.5)
    top = report["holders"][0]
    assert (top["path"], top["growing"]) == (PATHS[name], True)
    for entries in report["holders"], report["types"]:
        growth = [each["grew_bytes"] for each in entries]
        assert growth == sorted(growth, reverse=True)
    if ADDERS[name]:
        own = next(frame for frame in top["frames"] if frame["filename"] == "heap_holders.py")
        assert own["line"] == line_of(TARGETS / "heap_holders.py", ADDERS[name])


def test_a_line_that_removes_is_not_blamed(processes):
    table = pybpf("heap", "-p", processes.target(DEBIAN, "heap_outside.py", "backlog").pid, "-d", 1)
    line = line_of(TARGETS / "heap_outside.py", "KEPT.extend")
    assert f", growing\n{' ' * 32}added to by backlog (heap_outside.py:{line})\n" in table.stdout


@on_servers("gunicorn-sync", "gunicorn-gthread", "gunicorn-gevent", workers=1)
def test_a_leaking_view_is_found_beside_one_that_churns(server):
    [worker] = server.workers
    server.load(100, paths=["/churn"])
    with server.under_load(paths=["/churn"]):
        assert not [each for each in heap(worker, "-d", 1)["holders"] if each["growing"]]
    with server.under_load(paths=["/leak", "/churn"]):
        reports = json.loads(pybpf("heap", "--json", "-p", server.pid, "-d", 3).stdout)
    [top] = [report["holders"][0] for report in reports if report["pid"] == worker]
    assert (top["path"], top["growing"]) == ("faults.SESSIONS", True)
    line = line_of(TARGETS / "ground/faults.py", "SESSIONS.append")
    assert (top["frames"][0]["name"], top["frames"][0]["line"]) == ("leak", line)


def test_heaps_are_profiles_in_bytes_that_can_be_compared(processes, tmp_path):
    target = processes.target(DEBIAN, "heap_crowd.py", 100_000)
    before, after = tmp_path / "before.pb.gz", tmp_path / "after.pb.gz"
    pybpf("heap", "-p", target.pid, "-o", before)
    stacks = Folded.parse(pybpf("report", before, "-f", "folded").stdout)
    report = heap(target.pid)
    assert stacks.total() == pytest.approx(report["reached_bytes"], rel=0.01)
    orders = stacks.functions().where(lambda stack: stack[:2] == ("__main__", "ORDERS"))
    assert orders.total() == report["holders"][0]["bytes"]
    assert f"{stacks.total() / 1e6:#.3g} MB of heap" in pybpf("report", before, "-f", "text").stdout

    print(
        "globals().update(LEAK=[bytes(1000) for _ in range(5000)])", file=target.stdin, flush=True
    )
    target.stdout.readline()
    pybpf("heap", "-p", target.pid, "-o", after)
    assert "LEAK[*]" in pybpf("diff", "--absolute", before, after, "-f", "text").stdout
    pybpf("heap", "-p", target.pid, "-o", tmp_path / "heap.html")
    assert (tmp_path / "heap.html").read_text().lower().startswith("<!doctype html")


def test_the_table_names_holders_and_shows_no_value_or_key(processes):
    target, _ = plant(processes, DEBIAN, "dict")
    table = pybpf("heap", "-p", target.pid, "--rows", 3).stdout
    assert re.search(r"^[\d.]+ MB resident, [\d.]+ MB reached from Python$", table, re.M)
    assert "  __main__.SESSIONS (dict of 2000 Session)\n" in table
    assert len(table.split("\n\n")[1].splitlines()) == 1 + 3
    assert "hunter2" not in table + json.dumps(heap(target.pid))


@pytest.mark.pythons(*PROMISED)
def test_a_leak_through_malloc_is_outside_pythons_objects(processes, python):
    target = processes.target(python, "heap_outside.py", "malloc")
    table = pybpf("heap", "-p", target.pid, "-d", 1).stdout
    assert "No holder grew" in table
    assert "outside Python's objects" in table
    assert "--mode faults" in table


@pytest.mark.pythons("debian", "3.9", "3.14t", core=("debian", "3.14t"))
@pytest.mark.parametrize(
    ("scenario", "part"),
    [
        ("small_holes", "python_free"),
        ("large_holes", "malloc_free"),
        ("thread_holes", "malloc_free"),
        ("cycles", "unreached"),
    ],
)
def test_memory_that_no_object_holds_is_told_apart(processes, python, scenario, part):
    if part == "malloc_free" and python.name.endswith("t"):
        part = "python_free"  # Its allocator takes objects of every size.
    report = heap(processes.target(python, "heap_outside.py", scenario).pid)
    assert largest_part(report) == part
    assert report["parts"][part]["bytes"] > 40 * MEGABYTE
    assert report["parts"]["native"]["bytes"] < 8 * MEGABYTE


def test_what_a_busy_call_has_in_hand_is_not_growth(processes):
    target = processes.target(DEBIAN, "heap_outside.py", "churn")
    for _ in range(10):
        report = heap(target.pid, "-d", 0.1)
        assert report["objects"] > 10_000
        assert not [each for each in report["holders"] if each["growing"] or each["frames"]]
        assert report["holders"][0]["grew_bytes"] < 16_000


def test_a_forked_process_goes_on_sharing_its_pages(processes):
    parent = processes.target(DEBIAN, "heap_outside.py", "forked").pid
    child = int(Path(f"/proc/{parent}/task/{parent}/children").read_text())
    before = kilobytes(child, "smaps_rollup", "Private_Dirty")
    reports = json.loads(pybpf("heap", "--json", "-p", parent).stdout)
    assert sorted(report["pid"] for report in reports) == sorted([parent, child])
    for report in reports:
        assert report["holders"][0]["path"] == "__main__.KEPT"
        assert report["holders"][0]["objects"] == 200_001
        assert report["shared_bytes"] > 45 * MEGABYTE
    assert kilobytes(child, "smaps_rollup", "Private_Dirty") < before + 1000


def test_pages_that_were_never_touched_stay_so(processes):
    pid = processes.target(DEBIAN, "heap_outside.py", "untouched").pid
    before = [kilobytes(pid, "status", key) for key in ("VmRSS", "VmPTE")]
    report = heap(pid)
    assert report["holders"][0]["bytes"] > 200 * MEGABYTE
    assert report["absent_bytes"] > 190 * MEGABYTE
    assert [kilobytes(pid, "status", key) for key in ("VmRSS", "VmPTE")] == pytest.approx(
        before, abs=16
    )


def test_past_its_budget_the_result_is_partial_and_says_so(processes):
    pid = processes.target(DEBIAN, "heap_crowd.py", 500_000).pid
    assert heap(pid, "--max-memory", 20)["partial"] == []
    assert "--max-memory" in heap(pid, "--max-memory", 1)["partial"][0]
    assert "Partial: " in pybpf("heap", "-p", pid, "--max-memory", 1).stdout


@pytest.mark.parametrize("ending", ["interrupt", "exit"])
def test_a_period_that_is_cut_short_still_gives_a_result(processes, ending):
    target, _ = plant(processes, DEBIAN, "dict")
    command = [PYBPF, "heap", "--json", "-p", target.pid, "-d", 600]
    observer = processes.start(*command, stderr=subprocess.PIPE)
    assert "following the growth" in observer.stderr.readline()
    if ending == "exit":
        target.kill()
        target.wait()
    else:
        observer.send_signal(signal.SIGINT)
    [report] = json.load(observer.stdout)
    assert observer.wait() == 0
    assert report["holders"][0]["path"] == "__main__.SESSIONS"
    assert bool(report["partial"]) == (ending == "exit")


def test_pypy_is_refused_by_name(processes):
    target = processes.target(Python("pypy3.9"), "heap_crowd.py", 5)
    result = pybpf("heap", "-p", target.pid, status=1)
    assert "it runs PyPy" in result.stderr
    assert result.stdout == ""


def test_wrong_usage_is_explained(processes):
    assert "no target" in pybpf("heap", status=2).stderr
    assert "give -p PID" in pybpf("heap", "--", "true", status=2).stderr
    sleeper = processes.start("sleep", 60)
    assert "does not run Python" in pybpf("heap", "-p", sleeper.pid, status=1).stderr


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("guest", [Guest("5.10"), Guest("6.1", "arm64")], ids=str)
def test_the_line_that_adds_is_found_on_other_kernels(guest, tmp_path):
    script = f"""
        mkfifo /tmp/ready
        {guest.python("debian")} {TARGETS}/heap_holders.py grow dict >/tmp/ready &
        read -r line </tmp/ready
        {builds.static(guest.arch)} heap --json -d 3 -p $!
    """
    result = guest.run(script, tmp_path, timeout=800)
    assert result.returncode == 0, result.stderr[-4000:]
    top = json.loads(result.stdout)[0]["holders"][0]
    own = next(frame for frame in top["frames"] if frame["filename"] == "heap_holders.py")
    assert top["path"] == PATHS["dict"]
    assert own["line"] == line_of(TARGETS / "heap_holders.py", ADDERS["dict"])
