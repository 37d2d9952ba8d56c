"""Where things are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGETS = ROOT / "tests/targets"
PYBPF = Path(os.environ.get("PYBPF", ROOT / "build/pybpf")).absolute()
SANITIZED = PYBPF.parent.name == "sanitized"
CACHE = Path(
    os.environ.get("PYBPF_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pybpf"
)
