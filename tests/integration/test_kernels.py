"""Each command takes right stacks on Debian's kernels, and on arm64.

A guest boots once and runs every step against one target; the tests then read what the steps
left. The core tier has only the first few steps.
"""

import json
import re

import pytest

from support import builds
from support.guest import GUESTS
from support.paths import TARGETS
from support.pybpf import Folded, function, pybpf
from support.steps import STEP, Steps

pytestmark = pytest.mark.timeout(1500)
full = pytest.mark.full

DEPTH = 10
GREAT_DEPTH = 900
TARGET = TARGETS / "everything.py"
SPINNING = ("child", *["descend"] * DEPTH, "Source.produce", "spin")
CAPABILITIES = "+bpf,+perfmon,+sys_ptrace,+dac_read_search"

PRELUDE = f"""
uname -rm >uname
{STEP}
record() {{ step $1 pybpf record -r 99 -f folded -o - -d 1 -p $target $2 $3; }}
nobody() {{
    setpriv --reuid 65534 --regid 65534 --clear-groups \\
        --inh-caps {CAPABILITIES} --ambient-caps {CAPABILITIES} "$@"
}}
mkfifo /tmp/ready
# Loading programs takes seconds here, and the target would double them.
start() {{ nice -n 19 "$@" {TARGET} {DEPTH} >/tmp/ready & target=$!; read -r line </tmp/ready; }}
"""
SHORT = f"""
start $NEW -X perf
record native --native
step dump pybpf dump --json -p $target
step latency pybpf latency --json -d 1 -p $target
kill -STOP $target
echo +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir /sys/fs/cgroup/small
echo 20M >/sys/fs/cgroup/small/memory.max
printf '%s\\n' segfault abort 'hang SIGKILL' 'hoard /sys/fs/cgroup/small' >orders
step deaths sh -c "pybpf record -r 9 -f folded -o /dev/null -- $NEW {TARGETS}/dying.py <orders"
kill -CONT $target
"""
REST = f"""
for mode in cpu wall offcpu gil; do record $mode --mode $mode; done
record async --async
step requests pybpf requests --json --function descend -d 1 -p $target
step top pybpf top --batch --iterations 1 -p $target
step tasks pybpf tasks --json -p $target
step gc pybpf gc --json --threshold 0.1ms -d 1 -p $target
step agent timeout --preserve-status 600 sh -c '
    pybpf agent -r 99 --interval 1s --dir store &
    until [ "$(ls store/*/*.gz store/*.gz 2>/dev/null | wc -l)" -ge 1 ]; do
        kill -0 $! || exit; sleep 1
    done
    kill $!; wait $!'
step doctor pybpf doctor --json -p $target
cp /sys/kernel/btf/vmlinux /tmp/types
mount -t tmpfs none /sys/kernel/btf
step no_btf pybpf dump -p $target
step btf_dump pybpf dump --btf /tmp/types --native --json -p $target
umount /sys/kernel/btf
umount /sys/kernel/tracing
mount -t tmpfs none /sys/bus/event_source/devices
step no_kprobes_latency pybpf latency --json --threshold 0.1ms -d 1 -p $target
step no_kprobes_wall pybpf record --mode wall -f folded -o - -d 1 -p $target
umount /sys/bus/event_source/devices
echo 2 >/proc/sys/kernel/perf_event_paranoid
step locked_memory nobody prlimit --memlock=65536 pybpf record -f folded -o - -d 0.5 -p $target
ulimit -l unlimited
step capable nobody pybpf record -r 99 --mode wall -f folded -o - -d 1 -p $target
kill $target
step command pybpf record -r 49 -f folded -o command.folded -- $OLD {TARGETS}/kernel_stack.py \
    {GREAT_DEPTH} 0.5
echo confidentiality >/sys/kernel/security/lockdown
step lockdown pybpf record -f text -- true
umount /sys/kernel/security
step lockdown_unseen pybpf record -f text -- true
"""


def in_its_tier(guest):
    """The core tier has the oldest kernel of each architecture."""
    oldest = next(each for each in GUESTS if each.arch == guest.arch)
    return pytest.param(guest, id=str(guest), marks=[] if guest is oldest else [full])


@pytest.fixture(scope="module", params=map(in_its_tier, GUESTS))
def ran(request, tmp_path_factory):
    guest, directory = request.param, tmp_path_factory.mktemp("guest")
    script = f"""
        mkdir /tmp/bin; cp {builds.static(guest.arch)} /tmp/bin/pybpf; PATH=/tmp/bin:$PATH
        OLD={guest.python("debian")} NEW={guest.python("3.14")}
        {PRELUDE}{SHORT}{REST if request.config.getoption("--all") else ""}"""
    result = guest.run(script, directory, timeout=1400)
    assert result.stderr.replace("Terminated\n", "") == ""
    machine = {"amd64": "x86_64", "arm64": "aarch64"}[guest.arch]
    assert re.fullmatch(rf"{guest.kernel}\.\S+ {machine}\n", (directory / "uname").read_text())
    return Steps(guest, directory)


def names(frames):
    return [frame["name"] for frame in frames]


def python_only(stack):
    return tuple(function(frame) for frame in stack if ".py:" in frame)


def assert_spinning(stacks):
    spinning = stacks.under("spin")
    assert spinning.total() > 5
    for stack in map(python_only, spinning):
        assert stack[0] == "<module>" and stack[-len(SPINNING) :] == SPINNING


def test_native_stacks_pass_trampolines_and_signals_to_the_root(ran):
    """Those of `-X perf` lie between any two Python frames, and the kernel's under a handler."""
    stacks = ran.stacks("native")
    whole = stacks.where(lambda stack: "[truncated]" not in stack)
    assert_spinning(whole)
    assert whole.under("deflate").total() > 5, ran.stderr("native")
    for stack in whole.under("deflate").functions():
        rest = iter(stack)
        order = "__libc_start_main Py_RunMain <module> child interrupt handler compress deflate"
        assert all(name in rest for name in order.split()), stack

    # All that may be missing is what came before a library's table was made.
    excused = re.search(r"(\d+) cut short before an unwind table", ran.stderr("native"))
    cut = stacks.total() - whole.total() - (int(excused[1]) if excused else 0)
    assert cut <= 0.05 * stacks.total(), ran.stderr("native")


def test_dump(ran):
    threads = {thread["thread_name"]: thread for thread in json.loads(ran.stdout("dump"))}
    assert set(threads) == {"MainThread", "contend", "blocked"}
    assert names(threads["blocked"]["frames"])[:4] == ["wait", "wait", "blocked", "run"]
    assert names(threads["MainThread"]["frames"])[-1] == "<module>"


def test_deaths(ran):
    children = [json.loads(line) for line in ran.stdout("deaths").splitlines()[1:]]
    deaths = ran.stderr("deaths").split(" death ")[1:]
    causes = ["SIGSEGV", "SIGABRT from itself", "SIGKILL from python", "the OOM killer"]
    for child, death, cause in zip(children, deaths, causes, strict=True):
        heading, leaf = death.splitlines()[:2]
        assert f"killed by {cause}" in heading and f"; pid {child['pid']}," in heading
        assert 30 < float(re.search(r"([\d.]+) MB", heading)[1]) < 100
        assert leaf.endswith(f"(dying.py:{child['line']})")
        assert "and 1 more were in\n    bystander" in death


@full
def test_a_file_stands_in_for_the_kernels_btf(ran):
    cause, remedy = ran.stderr("no_btf").splitlines()
    assert ran.status("no_btf") == 1 and "has no BTF" in cause and "--btf FILE" in remedy
    threads = {thread["thread_name"]: thread for thread in json.loads(ran.stdout("btf_dump"))}
    assert set(threads) == {"MainThread", "contend", "blocked"}
    blocked = threads["blocked"]
    assert blocked["problem"] is None and "blocked" in names(blocked["frames"])
    assert blocked["other_frames"] > 2 and blocked["python_frames"] > 2


@full
def test_cpu(ran):
    stacks = ran.stacks("cpu")
    assert_spinning(stacks)
    source = TARGET.read_text().splitlines()
    line = next(at for at, text in enumerate(source, 1) if "fmt: skip" in text)
    assert stacks.under("spin").most_common(1)[0][0][-1] == f"spin (everything.py:{line})"
    assert not stacks.under("blocked")


@full
def test_a_command_on_debians_python(ran):
    assert ran.stdout("command") == "ready\n"
    stacks = Folded.parse((ran.directory / "command.folded").read_text()).under("spin")
    assert set(stacks.functions()) == {("<module>", *["descend"] * GREAT_DEPTH, *SPINNING[-2:])}


@full
@pytest.mark.parametrize("step", ["wall", "offcpu", "capable"])
def test_waits(ran, step):
    stacks = ran.stacks(step).functions()
    assert ("child", "nap", "[wait sleep]") in {stack[-3:] for stack in stacks}
    blocked = {stack[-4:] for stack in stacks.under("blocked")}
    assert blocked == {("blocked", "Event.wait", "Condition.wait", "[wait lock]")}
    if step != "offcpu":
        assert_spinning(ran.stacks(step))


@full
def test_gil(ran):
    stacks = ran.stacks("gil")
    assert stacks.under("contend") and not stacks.under("blocked")


@full
def test_async(ran):
    stacks = ran.stacks("async").under("spin").functions()
    expected = ("parent", "[task busy]", *SPINNING)
    assert {stack[-len(expected) :] for stack in stacks} == {expected}


@full
def test_top(ran):
    assert "spin" in ran.stdout("top")


@full
def test_the_hooks_of_requests_load(ran):
    ran.stdout("requests")


@full
def test_tasks(ran):
    tasks = {task["name"]: task for task in json.loads(ran.stdout("tasks"))}
    assert names(tasks["idle"]["frames"]) == ["sleep", "idler"]
    assert tasks["idle"]["awaited_by"] == tasks["busy"]["awaited_by"] == [tasks["Task-1"]["id"]]


@full
def test_gc(ran):
    events = ran.events("gc", "gc")
    assert len(events) > 1, ran.stderr("gc")
    assert {(*names(event["frames"])[:2], event["generation"]) for event in events} == {
        ("sweep", "child", 2)
    }
    assert 77 in {event["collected"] for event in events}


def test_every_hook_of_latency_loads(ran):
    assert ran.events("latency", "wait") and "cannot load" not in ran.stderr("latency")


@full
def test_latency(ran):
    waits = {
        (event["reason"], event["frames"][0]["name"]) for event in ran.events("latency", "wait")
    }
    assert ("sleep", "nap") in waits
    assert any("child" in names(event["frames"]) for event in ran.events("latency", "stall"))
    assert ("contend", "spin") in {
        (event["frames"][0]["name"], *names(event["holder"]["frames"])[:1])
        for event in ran.events("latency", "gil")
        if event["holder"]["frames"]
    }


@full
def test_without_kprobes_only_the_waits_are_missing(ran):
    assert ran.events("no_kprobes_latency", "gc") and not ran.events("no_kprobes_latency", "wait")
    warning = "waits, for the GIL or anything else, and stalls will be missing"
    assert ran.stderr("no_kprobes_latency").count(warning) == 1
    assert ran.status("no_kprobes_wall") == 1
    assert "cannot time waits" in ran.stderr("no_kprobes_wall")


@full
def test_agent(ran):
    assert ran.stdout("agent") == ""
    assert_spinning(Folded.parse(pybpf("report", "-f", "folded", ran.directory / "store").stdout))


@full
def test_doctor(ran):
    checks = {check["check"]: check for check in json.loads(ran.stdout("doctor"))}
    assert {check["status"] for check in checks.values()} == {"ok"}
    oldest = ran.guest.kernel == "5.10"
    expected = {
        "depth": "4096 frames",
        "native": "the kernel's stack" if oldest else "bpf_task_pt_regs",
        "threads": "task iterator",
        "waits": "a kprobe",
        "memory": "ulimit -l" if oldest else "cgroup",
    }
    for name, ending in expected.items():
        assert checks[name]["detail"].endswith(ending)


@full
def test_only_5_10_counts_maps_as_locked_memory(ran):
    if ran.guest.kernel == "5.10":
        assert ran.status("locked_memory") == 1
        assert "ulimit -l unlimited" in ran.stderr("locked_memory")
    else:
        assert ran.stacks("locked_memory").under("child")


@full
@pytest.mark.parametrize("step", ["lockdown", "lockdown_unseen"])
def test_lockdown_gets_one_clear_message(ran, step):
    """Also without securityfs, as in a container."""
    lines = ran.stderr(step).splitlines()
    assert ran.status(step) == 1
    assert len(lines) == 2 and "locked down" in lines[0] and "lockdown=integrity" in lines[1]
