"""What pybpf knows of each version is what that version itself says."""

import subprocess
import sys

import pytest

from support.paths import ROOT, TARGETS
from support.pythons import CPYTHONS


def test_rows_match_the_headers(python):
    command = [sys.executable, ROOT / "scripts/derive_rows.py", "--check", python]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.pythons(*CPYTHONS, core=("3.9", "3.10", "3.15"))
def test_every_instruction_has_the_line_that_python_gives_it(python):
    output = subprocess.check_output([python, TARGETS / "line_tables.py"], text=True)
    tables, truth = output.splitlines(keepends=True)[0::2], output.splitlines()[1::2]
    decoder = ROOT / "build/sanitized/tests/tools/decode_lines"
    assert len(truth) > 400
    assert subprocess.check_output(decoder, input="".join(tables), text=True).splitlines() == truth
