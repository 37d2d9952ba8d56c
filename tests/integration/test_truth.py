"""What is recorded is what happened, by the target's own account."""

import json
from collections import Counter

import pytest

from support.attach import Recorder
from support.paths import TARGETS
from support.pybpf import function, record
from support.pythons import CPYTHONS

# One of each way that frames and code objects are laid out.
KINDS = pytest.mark.pythons(*CPYTHONS, core=("debian", "3.9", "3.12", "3.15"))


def run(python, script, *arguments, rate=997):
    return record("-r", rate, "--", python, TARGETS / script, *arguments)


@pytest.mark.pythons(*CPYTHONS, core=("debian", "3.14"))
def test_shares_match_the_threads_clock(python):
    recording = run(python, "split.py", 1.2, rate=2999)
    spent = json.loads(recording.stdout)
    counts = {name: recording.stacks.under(name).total() for name in spent}
    for name in spent:
        share = counts[name] / sum(counts.values())
        assert share == pytest.approx(spent[name] / sum(spent.values()), abs=0.03)


@pytest.mark.pythons(*CPYTHONS, core=("debian", "3.8", "3.10", "3.14t"))
def test_a_one_line_loop_is_named_by_its_line(python):
    recording = run(python, "one_line.py")
    line = f"hot (one_line.py:{int(recording.stdout)})"
    assert recording.stacks.under("hot").share(lambda stack: stack[-1] == line) > 0.98


CALLS = {
    "<module>": {"plain", "mixed", "rounds", "produce"},  # closed as mixed() returns
    "plain": {"a1", "b1"},
    "mixed": {"produce", "__init__", "b1"},
    "produce": {"a1"},
    "__init__": {"b1"},
    "a1": {"a2"},
    "a2": {"a3"},
    "b1": {"b2"},
    "b2": {"b3"},
}


def could_have_been(stack):
    names = [function(frame).removeprefix("Made.") for frame in stack]
    pairs = zip(names, names[1:], strict=False)
    return names[0] == "<module>" and all(b in CALLS.get(a, ()) for a, b in pairs)


@KINDS
@pytest.mark.parametrize(("kind", "droppable"), [("plain", 0.01), ("mixed", 0.02)])
def test_alternating_chains_give_only_stacks_that_existed(python, kind, droppable):
    recording = run(python, "chains.py", kind, 1, rate=9973)
    ours = recording.stacks.where(
        lambda stack: "(chains.py" in stack[-1] or {"[truncated]", "[unknown]"} & set(stack)
    )
    assert ours.total() > 5000
    assert not any("_[j]" in frame for stack in ours for frame in stack)
    assert 1 - ours.share(could_have_been) < 0.001
    dropped = recording.taken - recording.stacks.total() - recording.counted("outside any")
    assert dropped / recording.taken < droppable


@KINDS
def test_two_thousand_frames_arrive_whole(python):
    stacks = run(python, "deep.py", 2000, rate=499).stacks.under("spin").functions()
    assert stacks.total() > 150
    assert stacks.share(lambda stack: stack == ("<module>", *["descend"] * 2000, "spin")) > 0.99


@pytest.mark.pythons("debian", "3.10", "3.14")
def test_past_the_cap_the_leaf_end_is_kept(python):
    recording = run(python, "deep.py", 5000, rate=99)
    stacks = recording.stacks.under("spin").functions()
    assert set(stacks) == {("[truncated]", *["descend"] * 4095, "spin")}
    assert recording.counted("depth limit") >= stacks.total()


@KINDS
@pytest.mark.parametrize(
    ("differing", "seconds"), [("names", 0.03), pytest.param("files", 0.01, marks=pytest.mark.full)]
)
def test_code_at_a_reused_address_gets_its_own_samples(python, differing, seconds):
    recording = run(python, "churn.py", differing, seconds, rate=1999)
    truth = json.loads(recording.stdout)
    assert len({address for _, address in truth.values()}) < 60, "addresses were not reused"
    counts = Counter()
    for stack, count in recording.stacks.items():
        counts[stack[-1].rpartition(":")[0]] += count
    for name, (spent, _) in truth.items():
        assert 0.4 < counts[name] / (spent * 1999) < 1.6, name


@pytest.mark.pythons(*CPYTHONS, core=CPYTHONS)
def test_generators_coroutines_and_callbacks_stand_in_call_order(python):
    recording = run(python, "call_order.py")
    truth = tuple(json.loads(recording.stdout))
    assert recording.stacks.under("spin").share(lambda stack: stack[:-1] == truth) > 0.99


@pytest.mark.pythons(*CPYTHONS, core=("debian", "3.15"))
def test_samples_are_kept_while_the_gil_is_released(python):
    recording = run(python, "released.py")
    assert recording.stacks.under("hasher").total() > 0.85 * float(recording.stdout) * 997
    assert not recording.stacks.under("hasher").under("holder")


@pytest.mark.pythons("debian", "3.9", "3.12")
@pytest.mark.parametrize("program", [["outlived.py"], ["-m", "outlived"]], ids=["script", "module"])
def test_a_main_module_that_returns_keeps_its_last_samples(python, program):
    recording = record("-r", 997, "--", python, "-B", *program, cwd=TARGETS)
    assert recording.stacks.under("<module>").under("spin").total() > 600
    assert not recording.counted("code that was freed")


@pytest.mark.pythons(*CPYTHONS, core=("debian", "3.13t", "3.14t"))
def test_attaching_to_two_threads(python, processes, tmp_path):
    target = processes.target(python, "two_threads.py")
    recorder = Recorder(processes, tmp_path, "-r", 997, "-p", target.pid)
    spent = float(target.communicate("0.6\n")[0])
    stacks = recorder.wait().stacks
    threads = stacks.under("first") + stacks.under("second")
    assert threads.total() > 0.9 * spent * 997
    assert stacks.share(lambda stack: not {"[truncated]", "[unknown]"} & set(stack)) > 0.99
    assert stacks.under("first").total() == pytest.approx(threads.total() / 2, rel=0.15)


@pytest.mark.pythons("3.14", "debian", "3.9", "3.12")
def test_forked_siblings_keep_their_own_names(python):
    recording = record("--processes", "--", python, TARGETS / "siblings.py")
    for line in recording.stdout.splitlines():
        name, pid = line.split()
        own = recording.stacks.under(f"[process {pid}]").under("spin")
        assert own.share(lambda stack, name=name: function(stack[-2]) == name) == 1


@pytest.mark.pythons(*CPYTHONS, core=("debian", "3.9", "3.14t"))
def test_names_in_every_width_and_far_lines(python):
    stacks = run(python, "texts.py").stacks.under("spin")
    assert {stack[-2] for stack in stacks} == {
        "größe (café.py:2)",
        "функция (модуль.py:2)",
        "\U00020bb7\U0001d523 (\U0001f40d.py:2)",
        r"raw_path (bad\xff\xfe.py:2)",
        r"evil\x1b[2J\x0aname (x.py:2)",
        "n" * 3000 + "\u0100 (long.py:2)",
        "far_down (tall.py:50000)",
    }


@pytest.mark.pythons(*CPYTHONS, core=("debian", "3.14"))
def test_subinterpreters_are_told_apart(python):
    recording = run(python, "subinterpreter.py")
    marker = f"[interpreter {int(recording.stdout)}]"
    inside, outside = recording.stacks.under("inside"), recording.stacks.under("outside")
    assert min(inside.total(), outside.total()) > 0.8 * 0.2 * 997
    assert inside.share(lambda stack: stack[0] == marker) == 1
    assert outside.share(lambda stack: function(stack[0]) == "<module>") == 1


def test_file_names_are_relative_to_the_import_root(tmp_path):
    package = tmp_path / "shop/orders"
    package.mkdir(parents=True)
    (tmp_path / "shop/__init__.py").touch()
    (package / "__init__.py").touch()
    (package / "views.py").write_text(
        "import json.decoder\nfor _ in range(100000): json.decoder.JSONDecoder().decode('[1]')\n"
    )
    command = ["--no-lines", "--", "/usr/bin/python3", "-m", "shop.orders.views"]
    short = {frame for stack in record(*command, cwd=tmp_path).stacks for frame in stack}
    assert {"<module> (shop/orders/views.py)", "JSONDecoder.decode (json/decoder.py)"} <= short
    whole = record("--full-filenames", *command, cwd=tmp_path).stacks
    assert any(f"<module> ({package}/views.py)" in stack for stack in whole)
