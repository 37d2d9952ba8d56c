"""The two promises: what a release stored still opens, and what it offered is still there."""

import json
import re
import subprocess

import pytest

from support.agent import CLEAN_ENVIRONMENT, Agent, read_store
from support.paths import PYBPF
from support.pythons import Python
from support.receivers import Receiver
from support.releases import RELEASES, release
from support.targets import Processes

pytestmark = pytest.mark.timeout(900)

PYTHON = Python("3.15")


@pytest.fixture(scope="module", params=RELEASES)
def old(request):
    return release(request.param) / "build/pybpf"


@pytest.fixture(scope="module")
def target():
    with Processes() as processes:
        yield processes.target(PYTHON, "everything.py", 5).pid


def run(program, *arguments):
    command = [str(word) for word in (program, *arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=CLEAN_ENVIRONMENT)
    assert result.returncode == 0, result.stderr
    return result.stdout


def documents(text):
    """The values in a file of one, or of one a line."""
    decoder, values = json.JSONDecoder(), []
    while text := text.lstrip():
        value, end = decoder.raw_decode(text)
        values.append(value)
        text = text[end:]
    return values


def keys(value, path=""):
    """The path of every key. Objects of different kinds have different paths."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, path)}
    if not isinstance(value, dict):
        return set()
    path += f"/{value.get('kind', '')}"
    return {
        found for key, item in value.items() for found in (f"{path}.{key}", *keys(item, path + key))
    }


def includes(new, old):
    """Whether they are equal, but for keys that have been added."""
    if isinstance(old, dict):
        return all(key in new and includes(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(includes, new, old))
    return new == old


def line_totals(table):
    """Takes the lines out of a table."""
    rows = table.pop("lines", [])
    return {(row["filename"], row["qualname"], row["line"]): row["total"] for row in rows}


def assert_read_alike(old, path, *filters):
    for flags in (["-f", "folded"], ["-f", "folded", "--threads", "--processes"]):
        stacks = run(old, "report", *flags, *filters, path)
        assert run(PYBPF, "report", *flags, *filters, path) == stacks != ""
    for command in (["report", "--json", path], ["diff", "--json", path, path]):
        new, released = (json.loads(run(each, *command, *filters)) for each in (PYBPF, old))
        if any(row["name"].startswith("[wait ") for row in released["functions"]):
            # The first release left a wait out of the own count of the line that waits.
            assert line_totals(released).items() <= line_totals(new).items()
        assert includes(new, released), command


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("cpu.pb.gz", ["record", "--native", "--kernel"]),
        ("wall.folded", ["record", "--mode", "wall", "--async"]),
        ("pauses.pb.gz", ["latency"]),
    ],
)
def test_its_profiles_read_the_same(old, target, name, command, tmp_path):
    run(old, *command, "-d", 0.6, "-o", tmp_path / name, "-p", target)
    assert_read_alike(old, tmp_path / name)

    # A trace has the timeline, with each pause. What we save again, the release still reads.
    run(PYBPF, "report", tmp_path / name, "-o", tmp_path / "again.pb.gz")
    for source, trace in (name, "before"), ("again.pb.gz", "after"):
        run(old, "report", tmp_path / source, "-f", "perfetto", "-o", tmp_path / trace)
    assert (tmp_path / "before").stat().st_size == (tmp_path / "after").stat().st_size


def test_its_store_reads_the_same_and_goes_on_and_its_metrics_are_there(
    old, target, processes, tmp_path
):
    receiver = processes.enter_context(Receiver())
    flags = ["--interval", 0.2, "-r", 199, "--off-cpu", "--pauses", "--threshold", "20ms"]
    flags += ["--listen", 0, "--otlp", receiver.url, "-p", target]

    def serve(program):
        agent = Agent(processes, tmp_path, *flags, program=program)
        agent.wait_for_windows(3)
        for route in ("/", "/healthz", "/debug/pprof/profile?seconds=0.05&mode=wall"):
            assert agent.get(route).status == 200
        series = set(agent.metrics())
        return agent.stop(), {re.sub(r'(version|commit)="[^"]*"', "", name) for name in series}

    windows, metrics = serve(old)
    assert_read_alike(old, tmp_path)
    assert_read_alike(old, tmp_path, "--service", windows[0].labels()[0]["service"])
    assert metrics - serve(PYBPF)[1] == set()
    assert read_store(tmp_path)[: len(windows)] == windows


def test_its_config_means_the_same(old, tmp_path):
    shipped = (old.parents[1] / "packaging/systemd/agent.conf").read_text()
    every_default = re.sub(r"^#([a-z-]+ = .+)", r"\1", shipped, flags=re.M)
    changed = every_default.replace("= no", "= yes").replace("= 10s", "= 90") + "region = eu\n"
    for text in (shipped, every_default, changed):
        (config := tmp_path / "agent.conf").write_text(text)
        new, released = (
            set(run(each, "agent", "--config", config, "--check-config").splitlines())
            for each in (PYBPF, old)
        )
        assert released - new == set() and len(released) > 20


def test_each_of_its_commands_and_flags_is_there(old):
    def flags(program, command):
        lines = run(program, command, "--help").splitlines()
        heads = (re.match(r" +((-\S, )?--[\w-]+(\[?=)?)", line) for line in lines)
        return {flag for head in heads if head for flag in head[1].split(", ")}

    commands = re.findall(r"^  (\w+)  ", run(old, "--help"), re.M)
    assert len(commands) > 10
    for command in commands:
        assert flags(old, command) - flags(PYBPF, command) == set(), command


@pytest.mark.parametrize(
    "command",
    [
        "top --async --iterations 1 --interval 0.5",
        "ps",
        "dump --locals",
        "dump --native",
        "tasks",
        "latency --exact-gc --idle --threshold 0.1ms -d 1",
        "gc --threshold 0.01ms -d 1",
        "gc --stats",
        "doctor",
    ],
)
def test_each_of_its_json_keys_is_there(old, target, command, processes):
    if command.startswith("dump"):
        target = processes.target(PYTHON, "native_blocked.py", 2).pid
    new, released = (
        keys(documents(run(each, *command.split(), "--json", "-p", target)))
        for each in (PYBPF, old)
    )
    # Whether these appear depends on the moment, and other tests look for each.
    passing = re.compile(r"\.(unfinished|idle|task|holder)$|holder/|^/gil|stall.reason|/marker")
    assert {key for key in released - new if not passing.search(key)} == set()
    assert len(released) >= 4
