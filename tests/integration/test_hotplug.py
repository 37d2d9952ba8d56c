"""A CPU comes, goes and comes back under the commands that keep an event on each."""

import json

import pytest

from support import builds
from support.guest import Guest
from support.paths import TARGETS
from support.pybpf import Folded, pybpf

pytestmark = [pytest.mark.timeout(900), pytest.mark.full]

PHASES = ("before", "arrived", "gone", "returned", "flickered")
OBSERVERS = ("all", "cgroup", "agent", "gc")

SCRIPT = f"""
set -e
mkfifo /tmp/orders /tmp/replies
python3 {TARGETS}/pinned.py </tmp/orders >/tmp/replies & target=$!
exec 3>/tmp/orders 4</tmp/replies
read -r line <&4
mkdir /sys/fs/cgroup/watched; echo $target >/sys/fs/cgroup/watched/cgroup.procs

observe() {{
    name=$1; shift
    /tmp/pybpf "$@" >$name.out 2>$name.err & echo $! >$name.pid
    until ls -l /proc/$!/fd 2>/dev/null | grep -q perf_event; do kill -0 $!; sleep 0.5; done
}}
work() {{ echo $1 $2 >&3; read -r line <&4; }}
# The agent looks up from its work once a second.
online() {{ for state; do echo $state >/sys/devices/system/cpu/cpu1/online; done; sleep 1.5; }}
clocks() {{ for name in {" ".join(OBSERVERS)}; do cat /proc/$(cat $name.pid)/schedstat; done; }}

cat /sys/devices/system/cpu/online >online
observe all record -a -r 49 -f folded -o -
observe cgroup record --cgroup /sys/fs/cgroup/watched -r 49 -f folded -o -
observe agent agent -r 49 --dir store
observe gc gc --json --threshold 0.01ms -p $target
until [ -s gc.out ]; do work 0 warming; done
work 0 before
online 1; work 1 arrived
online 0; work 0 gone
clocks >clocks; sleep 2; clocks >>clocks
online 1; work 1 returned
online 0 1; work 1 flickered
for name in {" ".join(OBSERVERS)}; do kill $(cat $name.pid); wait $(cat $name.pid); done
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    directory = tmp_path_factory.mktemp("guest")
    script = f"cp {builds.static('amd64')} /tmp/pybpf\n{SCRIPT}"
    result = Guest("6.1").run(script, directory, timeout=800, cpus=2, boot="maxcpus=1")
    assert result.returncode == 0, [
        result.stderr,
        *(f.read_text() for f in directory.glob("*.err")),
    ]
    assert (directory / "online").read_text() == "0\n"
    return directory


@pytest.mark.parametrize("name", ["all", "cgroup", "agent"])
def test_sampling_follows_the_cpu(name, ran):
    source = ran / ("store" if name == "agent" else f"{name}.out")
    stacks = Folded.parse(pybpf("report", "-f", "folded", source).stdout)
    counts = {phase: stacks.under(phase).total() for phase in PHASES}
    # Each is a second of work. Twice the rate would mean two events on one CPU.
    assert all(35 < count < 65 for count in counts.values()), counts


def test_collections_are_seen_on_it(ran):
    events = map(json.loads, (ran / "gc.out").read_text().splitlines())
    names = [event["frames"][1]["name"] for event in events]
    assert [name for name in names if name != "warming"] == list(PHASES)


def test_nothing_spins_while_it_is_away(ran):
    clocks = [int(line.split()[0]) for line in (ran / "clocks").read_text().splitlines()]
    for name, start, end in zip(OBSERVERS, clocks, clocks[len(OBSERVERS) :], strict=False):
        assert end - start < 0.2e9, name
