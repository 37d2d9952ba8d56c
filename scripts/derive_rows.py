"""Derives the per-version tables in user/runtime/cpython/rows from CPython's headers.

Each scripts/probes/NAME.c is compiled against each interpreter that is named, and what it prints
replaces that version's row in rows/NAME.inc. The rows of other versions stay as they are.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROWS = ROOT / "user/runtime/cpython/rows"
PROBES = ROOT / "scripts/probes"

QUESTION = """
import sys, sysconfig
print(sys.version_info[1], sysconfig.get_config_var("Py_GIL_DISABLED") or 0)
print(sysconfig.get_path("include"))
"""

Release = tuple[int, int]  # the minor version, and whether it is free-threaded


def ask(python: str) -> tuple[Release, str]:
    numbers, include = subprocess.check_output([python, "-c", QUESTION], text=True).splitlines()
    minor, free_threaded = map(int, numbers.split())
    return (minor, free_threaded), include


def run_probe(probe: Path, include: str) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "probe")
        flags = ["-w", f"-I{include}", f"-I{include}/internal", f"-I{include}/internal/mimalloc"]
        subprocess.run(["cc", *flags, "-o", program, probe], check=True)
        return [line.split() for line in subprocess.check_output(program, text=True).splitlines()]


def format_row(release: Release, facts: list[list[str]]) -> str:
    text = f"{{ .release = {{ {release[0]}, {release[1]} }},\n"
    for group in ("fixed", "exported"):
        if fields := [f".{name}={value}," for kind, name, value in facts if kind == group]:
            lines = textwrap.wrap(" ".join(fields), 92)
            text += f"  .{group} = {{\n" + "".join(f"\t{line}\n" for line in lines) + "  },\n"
    return text + "},\n"


def read_rows(table: Path) -> dict[Release, str]:
    text = table.read_text() if table.exists() else ""
    rows = re.finditer(r"^\{ \.release = \{ (\d+), (\d) \}.*?^\},\n", text, re.M | re.S)
    return {(int(row[1]), int(row[2])): row[0] for row in rows}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    parser.add_argument("--table", default="*", help="only this one")
    parser.add_argument("--check", action="store_true", help="write nothing; fail on a difference")
    arguments = parser.parse_args()

    builds = [ask(python) for python in arguments.pythons]
    status = 0
    for probe in sorted(PROBES.glob(f"{arguments.table}.c")):
        table = ROWS / f"{probe.stem}.inc"
        rows = read_rows(table)
        for release, include in builds:
            row = format_row(release, run_probe(probe, include))
            if arguments.check and rows.get(release) != row:
                print(f"{table.name} disagrees with {include}, which gives:\n{row}")
                status = 1
            rows[release] = row
        if not arguments.check:
            origin = f"/* Written by scripts/derive_rows.py from scripts/probes/{probe.name}. */\n"
            table.write_text(origin + "".join(rows[release] for release in sorted(rows)))
    return status


if __name__ == "__main__":
    sys.exit(main())
