"""pybpf tasks: every task and parked greenlet, and who awaits whom."""

import json
import re
import resource
import subprocess
import sys
from collections import Counter

import pytest

from support.paths import PYBPF
from support.pybpf import pybpf, record
from support.targets import wait_until

ASYNC = ("debian", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15")


def start_tasks(processes, python, *arguments):
    """The target, and the name of each of its tasks by id, as it has them itself."""
    target = processes.target(python, "async_crowd.py", *arguments)
    return target, {int(id): name for id, name in json.loads(target.stdout.readline()).items()}


def tasks_of(target):
    return json.loads(pybpf("tasks", "--json", "-p", target.pid).stdout)


def settled(target):
    """Its tasks, once the one that started them has gone to sleep too."""

    def attempt():
        tasks = tasks_of(target)
        return all(task["state"] == "waiting" for task in tasks) and tasks

    return wait_until(attempt, "every task to wait")


def functions(task):
    return [frame["name"] for frame in task["frames"]]


def napping(tasks):
    return {task["id"] for task in tasks if functions(task) == ["sleep", "nap"]}


@pytest.mark.pythons(*ASYNC, core=ASYNC)
def test_each_task_has_its_name_frames_and_waiters(python, processes):
    target, names = start_tasks(processes, python, "family")
    tasks = settled(target)
    spelled = {
        id: name.replace("\x1b", "\\x1b").replace("\n", "\\x0a") for id, name in names.items()
    }
    assert {task["id"]: task["name"] for task in tasks} == spelled
    assert {task["pid"] for task in tasks} == {target.pid}

    named = {task["name"]: task for task in tasks}
    waiters = {name: [names[id] for id in task["awaited_by"]] for name, task in named.items()}
    assert {name: by for name, by in waiters.items() if by and not name.startswith("Task-")} == {
        "shared": ["first", "second"],
        "member": ["group"],
        "shielded": ["shield"],
        "waited": ["wait"],
        "timed": ["wait_for"],
    }
    gathered = Counter(by[0] for name, by in waiters.items() if by and name.startswith("Task-"))
    assert [(functions(named[name]), n) for name, n in gathered.items()] == [
        (["connection"], 2)
    ] * 3
    assert functions(named["reader"]) == ["get", "items", "iterate"]
    assert [named[name]["waits_for"] for name in ("reader", "second", "shared", "Task-1")] == [
        *("Queue.get", "task shared", "sleep", "Future")
    ]


@pytest.mark.pythons("3.14", "3.14t", "3.15")
def test_the_graph_is_that_of_asyncio_ps(python, processes):
    target, _ = start_tasks(processes, python, "family")
    ours = {(task["id"], by) for task in settled(target) for by in task["awaited_by"] or [0]}
    table = subprocess.check_output([python, "-m", "asyncio", "ps", str(target.pid)], text=True)
    rows = re.findall(r"^\d+ +(0x\w+) .*?(0x\w+) *$", table, re.M | re.S)
    assert ours == {(int(task, 16), int(waiter, 16)) for task, waiter in rows}
    assert len(ours) == 24


@pytest.mark.pythons("debian", "3.14")
def test_the_tree_folds_identical_branches(python, processes):
    target, _ = start_tasks(processes, python, "family")
    settled(target)
    result = pybpf("tasks", "-p", target.pid)
    trees = re.sub(r" \(\S+:\d+\)", "", result.stdout).split("\n\n")
    assert trees[1].splitlines() == [
        "3 × Task-N (waiting for gather)",
        "│   connection",
        "└─ 2 × Task-N (waiting for sleep)",
        "       nap",
        "       sleep",
    ]
    assert "└─ shared (waiting for sleep, awaited by 2 tasks)" in trees[2]
    assert "\x1b" not in result.stdout
    assert result.stderr == "pybpf: 23 tasks\n"


@pytest.mark.pythons(*ASYNC, core=["debian", "3.14", "3.14t"])
def test_a_busy_loop_hides_none_of_its_sleepers(python, processes):
    target, names = start_tasks(processes, python, "busy", 200)
    (main,) = (id for id, name in names.items() if name == "Task-1")
    others = Counter()
    for _ in range(40):
        tasks = tasks_of(target)
        assert napping(tasks) == names.keys() - {main}
        for task in tasks:
            if task["id"] not in names:
                assert functions(task)[-1] == "brief" and task["awaited_by"] in ([main], [])
                others[task["state"]] += 1
    assert others and others.keys() <= {"new", "ready", "running"}


@pytest.mark.pythons(*ASYNC, core=["3.13"])
def test_fifty_thousand(python, processes):
    target, names = start_tasks(processes, python, "busy", 50_000)
    assert len(napping(tasks_of(target)) & names.keys()) == 50_000
    assert "\n50000 × Task-N (waiting for sleep)\n" in pybpf("tasks", "-p", target.pid).stdout


@pytest.mark.pythons(*ASYNC, core=["debian", "3.15"])
def test_states_in_a_stalled_loop(python, processes):
    target, _ = start_tasks(processes, python, "stalled")

    def attempt():
        found = {task["name"]: (task["state"], functions(task)) for task in tasks_of(target)}
        return found["blocker"][1][0] == "block" and found

    assert wait_until(attempt, "the loop to stall") == {
        "Task-1": ("waiting", ["stalled"]),
        "blocker": ("running", ["block", "blocker"]),
        "unstarted": ("new", ["nap"]),
        "yielder": ("ready", ["__sleep0", "sleep", "yielder"]),
    }


@pytest.mark.pythons("3.12", "3.14", "3.14t", core=["3.12", "3.14t"])
def test_a_loop_for_each_thread(python, processes):
    target, _ = start_tasks(processes, python, "threads", 5)
    nappers = {task["name"]: task for task in settled(target) if "nap" in functions(task)}
    assert sorted(nappers) == [f"napper {index}" for index in range(5)]
    assert len({waiter for task in nappers.values() for waiter in task["awaited_by"]}) == 5


@pytest.mark.pythons("debian", "3.14", core=["debian", "3.14"])
def test_cycles_are_pointed_out(python, processes):
    target, _ = start_tasks(processes, python, "cycles")
    assert {task["name"] for task in settled(target) if task["in_cycle"]} == set("abcxy")
    result = pybpf("tasks", "-p", target.pid)
    cycles = re.findall(r"^Await cycle: (.*)", result.stdout.replace(" → ", ""), re.M)
    long, short = sorted(cycles, key=len, reverse=True)
    assert long in ("abca", "bcab", "cabc") and short in ("xyx", "yxy")
    assert result.stdout.count("[truncated]") == 1
    assert "7 tasks, 2 await cycles" in result.stderr


@pytest.mark.pythons("debian")
def test_a_tree_past_the_cap_is_truncated(python, processes):
    target, _ = start_tasks(processes, python, "descend", 5000)
    assert len(tasks_of(target)) == 5001
    assert pybpf("tasks", "-p", target.pid).stdout.endswith("└─ [truncated] (4937 more)\n")


def test_a_process_without_asyncio_says_so(processes):
    target = processes.start(sys.executable, "-c", "print(flush=True); input()")
    target.stdout.readline()
    result = pybpf("tasks", "--json", "-p", target.pid)
    assert json.loads(result.stdout) == [] and "has not imported asyncio" in result.stderr
    assert pybpf("tasks", "-p", target.pid).stdout == ""


def test_wrong_targets(processes):
    assert "Python" in pybpf("tasks", "-p", processes.start("sleep", 60).pid, status=1).stderr
    assert "-p PID" in pybpf("tasks", "--", "true", status=2).stderr
    pybpf("tasks", status=2)


@pytest.mark.pythons("debian", "3.13", "3.14")
@pytest.mark.parametrize(
    ("name", "reason"), [("pure", "1 pure-Python task is left out"), ("resized", "not laid out")]
)
def test_tasks_that_cannot_be_read_are_explained(python, processes, name, reason):
    target, _ = start_tasks(processes, python, name)
    result = pybpf("tasks", "-p", target.pid)
    assert result.stderr.count(reason) == 1 and "descend" not in result.stdout


@pytest.mark.pythons("3.14")
def test_a_corrupt_list_of_tasks_is_explained(python, processes):
    target, _ = start_tasks(processes, python, "circular_list")
    assert "some tasks may be missing" in pybpf("tasks", "-p", target.pid).stderr


@pytest.mark.pythons("3.14")
def test_corrupt_interpreters_share_one_allowance_of_waiting(python, processes):
    """Each would be worth 63 sleeps by itself."""
    target, _ = start_tasks(processes, python, "circular_list", 7)
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw
    assert pybpf("tasks", "-p", target.pid).stderr.count("some tasks may be missing") == 1
    assert 100 < resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw - before < 4 * 63


@pytest.mark.pythons("debian")
def test_endless_callbacks_cost_no_task_its_place(python, processes):
    target, _ = start_tasks(processes, python, "endless_callbacks", 300)
    result = pybpf("tasks", "--json", "-p", target.pid)
    assert len(napping(json.loads(result.stdout))) == 300
    assert result.stderr.count("some waiters are left out") == 1


@pytest.mark.pythons("debian")
def test_a_user_reads_their_own_process_and_no_other(python, processes):
    code = "import asyncio; print(flush=True); asyncio.run(asyncio.sleep(60))"
    own, other = (processes.start(python, "-c", code, user=uid, cwd="/") for uid in (65534, 0))
    other.stdout.readline()
    with open(PYBPF, "rb") as program:

        def as_nobody(target):
            command = [f"/proc/self/fd/{program.fileno()}", "tasks", "-p", str(target.pid)]
            options = {"pass_fds": [program.fileno()], "capture_output": True, "text": True}
            return subprocess.run(command, user=65534, **options)

        wait_until(lambda: "waiting for sleep" in as_nobody(own).stdout, "the user's own task")
        refused = as_nobody(other)
    assert refused.returncode == 1 and "sudo" in refused.stderr


@pytest.mark.pythons("3.10")
def test_an_old_python_is_explained(python, processes):
    target, _ = start_tasks(processes, python, "busy", 1)
    assert "3.11 and later" in pybpf("tasks", "-p", target.pid).stderr


GREENLETS = {"debian": "2.0.2", "3.9": "3.2.4", "3.10": "3.0.3", "3.12": "3.1.0", "3.13": "3.1.1"}


def greenlets(processes, python, *arguments):
    environment = python.environment_with(f"greenlet=={GREENLETS.get(python.name, '3.5.6')}")
    return processes.target(python, "async_greenlets.py", *arguments, env=environment)


def running_stacks(target):
    def attempt():
        return set(record("--async", "-d", 0.2, "-p", target.pid).stacks.functions())

    return wait_until(attempt, "samples of the target")


@pytest.mark.pythons(*GREENLETS, "3.14", "3.14t", "3.15", core=["debian", "3.14t"])
def test_parked_greenlets_are_listed_and_the_running_one_is_sampled(python, processes):
    target = greenlets(processes, python, 1000)
    parked = ("park", "<lambda>", "through_c")
    assert Counter((task["name"], *functions(task)) for task in tasks_of(target)) == {
        ("greenlet", *parked): 999,
        ("eldest", *parked): 1,
        ("main", "schedule", "<module>"): 1,
    }
    assert running_stacks(target) == {("worker", "burn")}


@pytest.mark.pythons("debian")
def test_an_unknown_greenlet_is_explained(python, processes):
    target = greenlets(processes, python, 3, "9.1.0")
    result = pybpf("tasks", "--json", "-p", target.pid)
    assert json.loads(result.stdout) == [] and result.stderr.count("greenlet 9.1.0") == 1
    assert running_stacks(target) == {("worker", "burn")}
