"""What pybpf knows of each version is what that version itself says."""

import json
import subprocess
import sys

import pytest

from support.paths import ROOT, TARGETS
from support.pybpf import pybpf, record
from support.pythons import CPYTHONS, PATCH_RELEASES, Python


@pytest.mark.pythons(*CPYTHONS, *PATCH_RELEASES)
def test_rows_match_the_headers(python):
    command = [sys.executable, ROOT / "scripts/derive_rows.py", "--check", python]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.full
@pytest.mark.pythons("3.14", "3.15")
def test_free_threaded_rows_follow_from_the_ordinary_headers(python):
    """There is no free-threaded 3.15 to test. 3.14 shows that its rows can be had this way."""
    command = [sys.executable, ROOT / "scripts/derive_rows.py", "--check", "--free-threaded"]
    result = subprocess.run([*command, python], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.full
@pytest.mark.pythons(*PATCH_RELEASES)
def test_a_patch_release_is_sampled(python):
    recording = record("-r", 997, "--", python, TARGETS / "call_order.py")
    truth = tuple(json.loads(recording.stdout))
    assert recording.stacks.under("spin").share(lambda stack: stack[:-1] == truth) > 0.99


@pytest.mark.full
@pytest.mark.pythons("3.14.0", "3.14.4", "3.15.0")
@pytest.mark.parametrize("enabled", [False, True])
def test_a_patch_release_tells_the_state_of_its_jit(python, enabled, processes):
    target = processes.target(python, "forever.py", env={"PYTHON_JIT": str(int(enabled))})
    [row] = json.loads(pybpf("ps", "--json", "-p", target.pid).stdout)
    assert row["jit_enabled"] is enabled


@pytest.mark.full
def test_the_collectors_history_without_a_sequence_number(processes):
    script = (
        "import gc; gc.disable(); gc.collect(); print(gc.get_stats()[2]['collections']); input()"
    )
    target = processes.start(Python("3.15.0"), "-u", "-c", script)
    truth = int(target.stdout.readline())
    records = json.loads(pybpf("gc", "--stats", "--json", "-p", target.pid).stdout)
    assert max(record["collections"] for record in records if record["gen"] == 2) == truth


@pytest.mark.pythons(*CPYTHONS, core=("3.9", "3.10", "3.15"))
def test_every_instruction_has_the_line_that_python_gives_it(python):
    output = subprocess.check_output([python, TARGETS / "line_tables.py"], text=True)
    tables, truth = output.splitlines(keepends=True)[0::2], output.splitlines()[1::2]
    decoder = ROOT / "build/sanitized/tests/tools/decode_lines"
    assert len(truth) > 400
    assert subprocess.check_output(decoder, input="".join(tables), text=True).splitlines() == truth
