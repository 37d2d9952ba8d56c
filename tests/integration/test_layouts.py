"""The per-version tables are what each version's own headers say."""

import subprocess
import sys

from support.paths import ROOT


def test_rows_match_the_headers(python):
    command = [sys.executable, ROOT / "scripts/derive_rows.py", "--check", python]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
