"""What arm64 has of its own, all at once: pages of 16 KB, signed return addresses and the JIT."""

import json
import re

import pytest

from support import builds
from support.guest import Guest, forky
from support.native import in_order, is_whole
from support.paths import TARGETS
from support.pybpf import function
from support.steps import STEP, Steps

pytestmark = [pytest.mark.timeout(1200), pytest.mark.full]

GUEST = Guest("6.12", "arm64", "-16k")
PYTHONS = ("3.14", "3.15")
each_python = pytest.mark.parametrize("release", PYTHONS)

SCRIPT = f"""
{STEP}
mkfifo /tmp/ready
start() {{
    kill $target 2>/dev/null
    nice -n 19 env "$@" >/tmp/ready & target=$!
    read -r line </tmp/ready
}}
record() {{ step $1 /tmp/pybpf record -r 99 -f folded -o - -d 1 -p $target $2; }}
grep Features /proc/cpuinfo >features
step doctor /tmp/pybpf doctor --json
for v in {" ".join(PYTHONS)}; do
    for kind in perf perf_jit; do
        start python$v -X $kind {TARGETS}/native_calls.py outer 1000
        record $kind-$v --native=all
    done
    record fp-$v --unwind=fp
    for work in loop outer; do
        start PYTHON_JIT=1 python$v {TARGETS}/native_calls.py $work 1000
        # The guest's clock counts instructions, so this always lets the JIT warm up.
        sleep 3
        record $work-$v --native
    done
    start PYTHON_JIT=1 python$v {TARGETS}/native_blocked.py 4
    step dump-$v /tmp/pybpf dump --native --json -p $target
done
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    directory = tmp_path_factory.mktemp("guest")
    script = f"cp {builds.static('arm64')} /tmp/pybpf\n{SCRIPT}"
    GUEST.run(script, directory, timeout=1100, usr=forky("arm64"))
    return Steps(GUEST, directory)


def whole_stacks(ran, step):
    """All that may be missing is what came before a library's table was made."""
    stacks = ran.stacks(step)
    excused = re.search(r"(\d+) cut short before an unwind table", ran.stderr(step))
    whole = stacks.where(is_whole)
    assert whole.total() > 30, ran.stderr(step)
    cut = stacks.total() - whole.total() - (int(excused[1]) if excused else 0)
    assert cut <= 0.02 * stacks.total(), ran.stderr(step)
    return whole


def marked(stack):
    return [function(frame) for frame in stack if frame.endswith("_[j]")]


def test_the_guest_is_what_it_is_meant_to_be(ran):
    assert "paca" in (ran.directory / "features").read_text().split()
    paciasp = (0xD503233F).to_bytes(4, "little")
    for name in ("lib/aarch64-linux-gnu/libc.so.6", *(f"bin/python{v}" for v in PYTHONS)):
        assert (forky("arm64") / name).read_bytes().count(paciasp) > 1000
    assert "pages of 16 KB" in json.loads(ran.stdout("doctor"))[0]["detail"]


@each_python
@pytest.mark.parametrize("kind", ["perf", "perf_jit"])
def test_both_kinds_of_trampoline_are_passed(release, kind, ran):
    inner = whole_stacks(ran, f"{kind}-{release}").under("inner")
    calls = [
        name for each in ("<module>", "main", "outer", "inner") for name in ("[trampoline]", each)
    ]
    assert inner.share(in_order("Py_RunMain", *calls)) == 1


@each_python
def test_frame_pointers_alone(release, ran):
    inner = whole_stacks(ran, f"fp-{release}").under("inner")
    assert inner.share(in_order("Py_RunMain", "<module>", "main", "outer", "inner")) == 1


@each_python
def test_a_hot_loop_is_marked(release, ran):
    stacks = whole_stacks(ran, f"loop-{release}")
    assert stacks.share(in_order("Py_RunMain", "<module>", "main")) == 1
    assert stacks.share(lambda stack: marked(stack) == ["loop"]) > 0.8


@each_python
def test_compiled_code_that_calls_python_through_c(release, ran):
    inner = whole_stacks(ran, f"outer-{release}").under("inner")
    assert inner.share(in_order("Py_RunMain", "<module>", "main", "outer", "inner")) == 1
    assert inner.share(lambda stack: marked(stack) == ["outer"]) > 0.5


@each_python
def test_dump_finds_the_machine_code(release, ran):
    [thread] = json.loads(ran.stdout(f"dump-{release}"))
    assert (thread["jit_backend"], thread["jit_enabled"], thread["problem"]) == ("jit", True, None)
    assert [frame["name"] for frame in thread["frames"]].count("recurse") == 5
    compiled = [frame["address"] for frame in thread["native_frames"] if frame["class"] == "jit"]
    assert compiled
    for address in compiled:
        assert any(span["start"] <= address < span["end"] for span in thread["jit_ranges"])
