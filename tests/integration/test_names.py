"""No name is wrong and no true stack is lost, in large programs and odd ones."""

import hashlib
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.attach import Recorder
from support.cache import cached
from support.native import in_order, is_whole
from support.paths import PYBPF, TARGETS
from support.pybpf import function, pybpf, record
from support.pythons import CPYTHONS, Python
from support.targets import peak_resident, wait_until

GREENLET = "greenlet==3.5.6"
WITH_GREENLET = pytest.mark.pythons("debian", "3.10", "3.12", "3.13", "3.14")


def run(python, case, *flags, **options):
    return record("-r", 997, *flags, "--", python, TARGETS / "odd_stacks.py", case, **options)


def short_name(frame):
    return function(frame).rpartition(".")[2]


@pytest.mark.pythons("3.14", "3.9", "3.12")
@pytest.mark.parametrize("seconds", [5, pytest.param(60, marks=pytest.mark.full)])
def test_fifty_thousand_functions_keep_their_names(python, seconds, processes, tmp_path):
    target = processes.target(python, "monolith.py", 50000, seconds)
    recorder = Recorder(processes, tmp_path, "-r", 997, "-p", target.pid)
    print(file=target.stdin, flush=True)
    assert target.stdout.readline() == "done\n"
    resident = peak_resident(recorder.process.pid)
    stacks = recorder.stop().stacks
    assert len({function(frame) for stack in stacks for frame in stack}) > 35000
    assert stacks.share(lambda stack: "[unknown]" in stack) < 0.001
    assert resident < 150e6 or "sanitized" in str(PYBPF)


def test_a_function_that_could_not_be_read_is_asked_for_again():
    stacks = run(Python("3.14"), "unreadable_at_first").stacks.under("spin")
    assert stacks.under("[unknown]").total() > 0
    assert stacks.under("latecomer_1").total() > 200


@pytest.mark.full
def test_a_function_that_was_refused_is_named_once_the_budget_refills():
    stacks = run(Python("3.14"), "after_a_spree").stacks
    assert stacks.where(lambda stack: "[unknown]" in stack).total() > 0
    assert stacks.under("after_a_spree.<locals>.latecomer").total() > 200


@pytest.mark.pythons(*CPYTHONS, core=("debian",))
def test_short_threads_keep_their_own_names(python):
    recording = run(python, "short_threads", "--threads")
    assert int(recording.stdout) < 12, "no id was used again"
    stacks = recording.stacks.under("spin")
    pairs = Counter()
    for stack, count in stacks.items():
        pairs[stack[0], short_name(stack[-2])] += count
    assert not pairs["[thread resize]", "upload"] + pairs["[thread upload]", "resize"]
    own = pairs["[thread resize]", "resize"] + pairs["[thread upload]", "upload"]
    assert own > 0.7 * stacks.total()


@pytest.mark.pythons(*CPYTHONS, core=("debian",))
def test_successive_sources_have_their_own_lines(python):
    stacks = run(python, "successive_sources").stacks.under("spin")
    assert {stack[-3:-1] for stack in stacks} == {
        (f"<module> (<string>:{blanks + 2})", f"made{blanks} (<string>:{blanks + 1})")
        for blanks in range(4)
    }


@pytest.mark.pythons("debian", "3.9", "3.8", "3.10", "3.12", "3.13", "3.14", core=("debian", "3.9"))
def test_a_function_that_ran_for_long_does_not_lend_its_name(python):
    recording = run(python, "replaced_after_a_while")
    assert int(recording.stdout) > 1, "no address was used again"
    pairs = Counter()
    for stack, count in recording.stacks.under("spin").items():
        pairs[short_name(stack[-3]), short_name(stack[-2])[:3]] += count
    assert set(pairs) == {("early", "old"), ("late", "new")}
    assert pairs["early", "old"] > 0.7 * 1.2 * 997 and pairs["late", "new"] > 0.7 * 0.8 * 997


def check_finalizer(recording):
    stacks = recording.stacks.under("spin")
    assert stacks.total() > 0.8 * 0.3 * 997
    assert {tuple(map(short_name, stack)) for stack in stacks} == {("__del__", "spin")}


@pytest.mark.pythons(*CPYTHONS, core=("debian", "3.14"))
def test_a_finalizer_after_a_threads_outermost_function(python):
    check_finalizer(run(python, "thread_finalizer"))


@WITH_GREENLET
def test_a_finalizer_after_a_greenlets_outermost_function(python):
    check_finalizer(run(python, "greenlet_finalizer", env=python.environment_with(GREENLET)))


@WITH_GREENLET
def test_native_frames_end_where_a_greenlet_starts(python):
    recording = run(python, "in_greenlet", "--native", env=python.environment_with(GREENLET))
    stacks = recording.stacks.under("spin")
    assert stacks.total() > 0.8 * 0.5 * 997

    def starts_in_greenlet(stack):
        return "(_greenlet." in stack[0] and "[truncated]" not in stack

    assert stacks.share(starts_in_greenlet) > 0.7
    assert not stacks.under("builtin_sorted") and not stacks.under("Py_BytesMain")


@pytest.mark.pythons(*CPYTHONS[3:], core=("3.10", "3.11", "3.14"))
def test_native_frames_after_an_exception_is_thrown_into_a_coroutine(python):
    recording = run(python, "cancelled", "--native")
    stacks = recording.stacks.under("spin")
    assert stacks.total() > 0.8 * 0.5 * 997
    assert stacks.share(is_whole) > 0.7

    # The interpreter's own functions are not shown between two Python frames.
    built_in = python.output("import sys; print('_asyncio' in sys.builtin_module_names)") == "True"
    calls = ["_run", *([] if built_in else ["task_"]), "serve", "view", "fetch", "spin"]

    def is_in_call_order(stack):
        return in_order(*calls)(map(short_name, stack))

    assert stacks.where(is_whole).share(is_in_call_order) == 1


@pytest.mark.pythons("3.14", "3.12", "3.13", "3.14t", "3.15")
@pytest.mark.parametrize("state", [[], ["running"]], ids=["blocked", "running"])
def test_dump_goes_on_from_a_subinterpreter_into_its_caller(python, state, processes):
    target = processes.target(python, "odd_stacks.py", "in_subinterpreter", *state)
    if not state:
        wait_until(lambda: ") S " in Path(f"/proc/{target.pid}/stat").read_text(), "it to block")
    [thread] = json.loads(pybpf("dump", "--json", "-p", target.pid).stdout)
    names = [frame["name"] for frame in thread["frames"]]
    assert names == ["inside", "<module>", "in_subinterpreter", "<module>"]
    assert thread["interpreter"] == 1


def test_top_shows_the_title_that_a_worker_takes_after_the_fork(processes):
    python = Python("debian")
    env = python.environment_with("setproctitle==1.3.7")
    target = processes.target(python, "odd_stacks.py", "titled_worker", env=env)
    top = processes.start(PYBPF, "top", "--json", "--interval", "200ms", "-p", target.pid)
    top.stdout.readline()
    print(file=target.stdin, flush=True)
    wait_until(lambda: "worker: idle" in top.stdout.readline(), "the worker's own title")


def compile_with_nuitka(python, linking):
    source = TARGETS / "translated.py"

    def build(directory):
        translator = sys.executable if python.name == "debian" else python
        options = [f"--static-libpython={'yes' if linking == 'static' else 'no'}", "--lto=no"]
        command = [translator, "-m", "nuitka", *options, "--quiet", "--remove-output", source]
        env = {**python.environment_with("nuitka==4.3.3"), "NUITKA_CACHE_DIR": str(directory)}
        subprocess.run(command, cwd=directory, env=env, check=True)

    digest = hashlib.sha256(source.read_bytes()).hexdigest()[:12]
    return cached(f"nuitka/{python.name}-{linking}-{digest}", build) / "translated.bin"


@pytest.mark.full
@pytest.mark.parametrize("linking", ["static", "shared"])
def test_a_nuitka_program_has_its_root_and_its_lines(linking):
    recording = record("--", compile_with_nuitka(Python("debian"), linking))
    stacks = recording.stacks.under("wait")
    assert stacks.total() > 0.8 * 4 * 0.15 * 499
    assert {function(stack[0]) for stack in stacks} == {"<module>"}
    lines = {stack[-2].rpartition(":")[2].rstrip(")") for stack in stacks}
    assert lines == set(recording.stdout.split())
