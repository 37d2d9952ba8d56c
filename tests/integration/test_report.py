"""`report`: merging, filtering, an agent's directory, and the files that it writes."""

import os
import subprocess
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest

from support.paths import PYBPF
from support.pprof import SECOND, Pprof
from support.pybpf import pybpf
from support.saved import folded, refusal, save, table

START = Pprof.start


def leaves(*arguments, **run):
    return {";".join(s): count for s, count in folded(*arguments, **run).functions().items()}


@pytest.fixture
def labelled(tmp_path):
    profile = Pprof()
    profile.add(["main:1", "parse:5"], 1, pid=1, tid=1, thread="Main", service="web")
    profile.add(["main:2", "parse:6"], 2, pid=1, tid=2, service="web", interpreter=3)
    profile.add(["main:2", "render:9"], 4, pid=7, tid=7, thread="Main", service="jobs")
    return profile.write(tmp_path / "labelled")


@pytest.mark.parametrize(
    ("options", "total"),
    [
        (["--focus", "^parse$"], 3),
        (["--focus", "parse", "--focus", "render"], 7),
        (["--ignore", "pars|nothing"], 4),
        (["--focus", r"app\.py", "--ignore", "render"], 3),
        (["--service", "web"], 3),
        (["-p", "7"], 4),
        (["--label", "tid=1", "--label", "tid=7"], 5),
        (["--label", "thread=Main", "--service", "web"], 1),
    ],
)
def test_filters(labelled, options, total):
    assert folded(labelled, *options).total() == total


def test_filters_that_leave_nothing(labelled):
    assert "The services are: web, jobs" in refusal(labelled, "--service", "wbe")


@pytest.mark.parametrize(
    "options",
    [
        ["--focus", "("],
        ["--label", "pid"],
        ["--since", "teatime"],
        ["--since", "1m", "--until", "2m"],
        ["-f", "png"],
        ["--json", "-f", "svg"],
    ],
)
def test_wrong_usage(labelled, options):
    refusal(labelled, *options, status=2)


def test_roots_are_added_once_and_in_order(labelled, tmp_path):
    wanted = {
        ("[process 1]", "[thread Main]", "main (app.py)", "parse (app.py)"): 1,
        ("[process 1]", "[thread 2]", "[interpreter 3]", "main (app.py)", "parse (app.py)"): 2,
        ("[process 7]", "[thread Main]", "main (app.py)", "render (app.py)"): 4,
    }
    pybpf("report", labelled, "--processes", "-o", tmp_path / "split.pb.gz")
    for path in (labelled, tmp_path / "split.pb.gz"):
        assert folded(path, "--threads", "--processes", "--no-lines") == wanted
    assert leaves(labelled)["[interpreter 3];main;parse"] == 2


def test_merging_keeps_time_across_rates(tmp_path):
    slow = Pprof(period=SECOND // 10).add(["a"], 10).write(tmp_path / "slow")
    fast = Pprof(period=SECOND // 25).add(["a"], 25).add(["b"], 5).write(tmp_path / "fast")
    assert leaves(slow, fast) == leaves(fast, slow) == {"a": 50, "b": 5}
    assert leaves(slow, "-", input="a (app.py) 1") == {"a": 11}


def test_rows_cuts_the_tables(labelled):
    assert [row["name"] for row in table(labelled, "--rows", 1)["functions"]] == ["render"]
    assert len(table(labelled, "--rows", 0)["functions"]) == 4
    assert "(and 2 more)" in pybpf("report", labelled, "--rows", 1).stdout


def test_bytes_are_printed_as_sizes(tmp_path):
    def heap(name, cache):
        profile = Pprof(kind=("space", "bytes"), period=1).add(["cache"], cache, pid=1)
        return profile.add(["names"], 412, pid=2).write(tmp_path / name)

    before, after = heap("before", 38_000_000), heap("after", 1_900_000_000)
    result = pybpf("report", before)
    assert result.stdout.startswith("38.0 MB of space")
    assert "38.0 MB from 1 profile" in result.stderr
    assert "  38.0 MB  38.0 MB  cache" in result.stdout
    assert "    412 B    412 B  names" in result.stdout
    assert "1.90 GB  100.0%" in pybpf("report", after, "--group-by", "pid").stdout
    assert "38.0 MB 1.90 GB  cache" in pybpf("diff", "--absolute", before, after).stdout
    assert table(before)["total"] == 38_000_412


def test_unlike_units(tmp_path):
    cpu = Pprof().add(["a"], 1).write(tmp_path / "one")
    wall = Pprof(kind=("wall", "nanoseconds")).add(["a"], 1).write(tmp_path / "two")
    heap = Pprof(kind=("space", "bytes")).add(["a"], 1).write(tmp_path / "three")
    assert "two counts samples of wall time" in refusal(cpu, wall)
    assert "unlike units" in refusal(cpu, "-", wall, input="a 1")
    assert "three counts space/bytes" in refusal(cpu, heap)


def test_a_range_cuts_a_timeline(tmp_path):
    profile = Pprof(comments=("#pybpf 1",))
    profile.add(["a"], 4, **{"pybpf.time": [START + n * SECOND for n in (1, 2, 3, 4)]})
    since, until = (f"@{START // SECOND + n}" for n in (1.5, 3.5))
    report = table(profile.write(tmp_path / "p"), "--since", since, "--until", until)
    assert report["total"] == 2
    assert report["duration_ns"] == pytest.approx(2 * SECOND, rel=1e-5)
    assert "does not say when" in refusal("-", "--since", "1h", input="a 1")


def add_window(store, start, name, minutes=1):
    profile = Pprof(start=int(start.timestamp()) * SECOND, duration=minutes * 60 * SECOND)
    return profile.add([name], 1).write(store / f"{profile.start}-{profile.duration}.pb.gz")


@pytest.fixture
def store(tmp_path):
    save(tmp_path, "FORMAT", "pybpf-store 1\n")
    return tmp_path


def test_windows_are_chosen_by_time(store):
    now = datetime.now(UTC).replace(second=0, microsecond=0)
    for age in (30, 20, 10):
        add_window(store, now - timedelta(minutes=age), f"age{age}")

    def local(age, form):
        return (
            (now - timedelta(minutes=age)).astimezone(timezone(timedelta(hours=5))).strftime(form)
        )

    def chosen(*options):
        return set(leaves(store, *options, env={"TZ": "EAST-5"}))

    assert chosen() == {"age10", "age20", "age30"}
    assert chosen("--since", "15m") == {"age10"}
    assert chosen("--until", "25m") == {"age30"}
    for form in ("%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S%z"):
        assert chosen("--since", local(29, form), "--until", local(10, form)) == {"age20"}
    assert "Widen the range" in refusal(store, "--since", "1m")


@pytest.mark.parametrize("kinds", ["cpu wall cpu", "wall wall cpu", "cpu cpu wall"])
def test_a_range_over_a_change_of_off_cpu_is_cpu_time(store, kinds):
    for number, kind in enumerate(kinds.split()):
        start = START + 10 * number * SECOND
        window = Pprof(start=start, kind=(kind, "nanoseconds"), comments=("#pybpf 1",))
        window.add(["work"], 3, **{"pybpf.time": [start + n * SECOND for n in (1, 2, 3)]})
        if kind == "wall":
            window.add(["nap", "[wait sleep]"], 50, **{"pybpf.time": start + SECOND})
        window.write(store / f"{start}-{window.duration}.pb.gz")
    report = table(store)
    assert (report["mode"], report["total"], report["duration_ns"]) == ("cpu", 9, 30 * SECOND)
    result = pybpf("report", store, "-o", store / "sum.pprof")
    assert "only some windows hold off-CPU time" in result.stderr
    assert leaves(store / "sum.pprof", "--since", f"@{START // SECOND + 1.5}") == {"work": 8}

    first = START // SECOND + 10 * kinds.split().index("wall")
    report = table(store, "--since", f"@{first}", "--until", f"@{first + 10}")
    assert (report["mode"], report["total"]) == ("wall", 53)


def test_a_corrupt_window_is_named_and_skipped(store):
    now = datetime.now(UTC)
    add_window(store, now - timedelta(minutes=5), "good")
    bad = add_window(store, now - timedelta(minutes=50), "bad")
    os.truncate(bad, 30)
    save(store, "notes.txt", "not a window")
    result = pybpf("report", store, "-f", "folded")
    assert result.stdout == "good (app.py) 1\n"
    assert bad.name in result.stderr and "notes" not in result.stderr
    assert bad.name not in pybpf("report", store, "--since", "10m").stderr


def test_a_directory_that_is_not_a_store(tmp_path):
    assert "not an agent's directory" in refusal(tmp_path)
    save(tmp_path, "FORMAT", "pybpf-store 2\n")
    assert "pybpf-store 2" in refusal(tmp_path)


def write(path, status=0, **run):
    return pybpf("report", "-", "-f", "folded", "-o", path, input="a 1\n", status=status, **run)


@pytest.mark.parametrize(
    ("name", "start"),
    [("p.svg", b"<?xml"), ("p.json", b"{"), ("p.pb.gz", b"\x1f\x8b"), ("p.folded", b"a 1\n")],
)
def test_the_extension_decides(tmp_path, name, start):
    pybpf("report", "-", "-o", tmp_path / name, input="a 1\n")
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_dated_name_is_said_and_never_reused(tmp_path):
    said = [pybpf("report", "-", "-f", "svg", input="a 1", cwd=tmp_path).stderr for _ in range(2)]
    assert len(os.listdir(tmp_path)) == 2
    assert all(f"wrote {name}\n" in "".join(said) for name in os.listdir(tmp_path))


def test_an_unwritable_path_fails_before_reading(tmp_path):
    assert "cannot write" in refusal(tmp_path / "absent", "-o", tmp_path / "no/p.txt")
    assert "Is a directory" in refusal(tmp_path / "absent", "-o", tmp_path)
    assert "No space left" in write("/dev/full", status=1).stderr


def test_a_full_disk_keeps_the_older_file(tmp_path):
    script = f"""mount -t tmpfs -o size=16k none "$PWD" && cd "$PWD" && echo older >p.folded
        {PYBPF} report - -o p.folded; echo $?; ls -A; cat p.folded"""
    stacks = "".join(f"function_{n} 1\n" for n in range(5000))
    command = ["unshare", "--mount", "sh", "-c", script]
    result = subprocess.run(command, cwd=tmp_path, input=stacks, capture_output=True, text=True)
    assert result.stdout.split() == ["1", "p.folded", "older"]
    assert "No space left" in result.stderr


def test_a_file_is_written_without_proc(tmp_path):
    script = f"mount -t tmpfs none /proc && {PYBPF} report - -o p.folded"
    command = ["unshare", "--mount", "sh", "-c", script]
    subprocess.run(command, cwd=tmp_path, input=b"a 1\n", check=True, capture_output=True)
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"p.folded": "a 1\n"}


def test_a_file_that_is_a_mount_point(tmp_path):
    outside = save(tmp_path, "outside", "older and longer\n")
    script = f"touch p.folded && mount --bind outside p.folded && {PYBPF} report - -o p.folded"
    command = ["unshare", "--mount", "sh", "-c", script]
    subprocess.run(command, cwd=tmp_path, input=b"a 1\n", check=True, capture_output=True)
    assert outside.read_text() == "a 1\n"
    assert sorted(os.listdir(tmp_path)) == ["outside", "p.folded"]


def test_sigkill_leaves_nothing(tmp_path):
    command = [PYBPF, "report", "-", "-o", tmp_path / "p.svg"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        # More than a pipe holds: it is reading, so it has opened the output.
        process.stdin.write(b"a 1\n" * 100_000)
        process.stdin.flush()
        process.kill()
    assert not os.listdir(tmp_path)


def test_links_pipes_and_devices_stay_what_they_are(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "link").symlink_to("sub/real")
    write(tmp_path / "link")
    (tmp_path / "sub/real").chmod(0o600)
    write(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "sub/real").read_text() == "a 1\n"
    assert (tmp_path / "sub/real").stat().st_mode & 0o777 == 0o600

    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        write(tmp_path / "pipe")
        assert pipe.read() == "a 1\n"
    assert write("/dev/stdout").stdout == "a 1\n"

    write("/dev/null")
    assert Path("/dev/null").is_char_device()


def test_under_sudo_the_caller_owns_the_file(tmp_path):
    write(tmp_path / "p", env={"SUDO_UID": "1234", "SUDO_GID": "567"})
    assert ((tmp_path / "p").stat().st_uid, (tmp_path / "p").stat().st_gid) == (1234, 567)
