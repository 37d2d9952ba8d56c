"""Derives the per-version tables in user/runtime/cpython/rows from CPython's headers.

Each scripts/probes/NAME.c is compiled against each interpreter that is named, and what it prints
replaces that release's row in rows/NAME.inc. The other rows stay as they are. A row holds from its
patch release up to the next row's; --moved starts one, for a patch release whose offsets differ.

A probe is run for both architectures, for the other one under qemu-user: the sizes of libc's
types move some members.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROWS = ROOT / "user/runtime/cpython/rows"
PROBES = ROOT / "scripts/probes"

MACHINES = {"x86_64": "amd64", "aarch64": "arm64"}  # in the order of BY_ARCH()

QUESTION = """
import sys, sysconfig
print(sys.version_info[1], sysconfig.get_config_var("Py_GIL_DISABLED") or 0, sys.version_info[2])
print(sysconfig.get_path("include"))
"""

Release = tuple[int, int, int]  # the minor version, whether it is free-threaded, and the micro
Rows = dict[Release, str]


def ask(python: str) -> tuple[Release, str]:
    numbers, include = subprocess.check_output([python, "-c", QUESTION], text=True).splitlines()
    minor, free_threaded, micro = map(int, numbers.split())
    return (minor, free_threaded, micro), include


@cache
def toolchain(machine: str) -> tuple[list[str], list[str]]:
    """The command that compiles for a machine, and the one that runs its programs."""
    if machine == os.uname().machine:
        return ["cc"], []
    unpack = [str(ROOT / "scripts/sysroot"), MACHINES[machine]]
    sysroot = subprocess.check_output(unpack, text=True).strip()
    target = [f"--target={machine}-linux-gnu", f"--sysroot={sysroot}", "-fuse-ld=lld", "-static"]
    return ["clang-16", *target], [f"qemu-{machine}"]


def run_probe(probe: Path, release: Release, include: str, machine: str) -> list[list[str]]:
    compiler, emulator = toolchain(machine)
    flags = ["-w", f"-I{include}", f"-I{include}/internal", f"-I{include}/internal/mimalloc"]
    flags += ["-DPy_GIL_DISABLED=1"] if release[1] else []
    with tempfile.TemporaryDirectory() as scratch:
        # Debian's pyconfig.h only includes one that is named after the architecture.
        for config in Path("/usr/include").glob(f"*-linux-gnu/{Path(include).name}"):
            alias = Path(scratch, f"{machine}-linux-gnu", config.name)
            alias.parent.mkdir(exist_ok=True)
            if not alias.exists():
                alias.symlink_to(config)
        program = Path(scratch, "probe")
        subprocess.run([*compiler, *flags, "-idirafter", scratch, "-o", program, probe], check=True)
        output = subprocess.check_output([*emulator, program], text=True)
    return [line.split() for line in output.splitlines()]


def find_facts(probe: Path, release: Release, include: str) -> list[list[str]]:
    on_x86, on_arm64 = (run_probe(probe, release, include, machine) for machine in MACHINES)
    return [
        [kind, name, one if one == other else f"BY_ARCH({one},{other})"]
        for (kind, name, one), (_, _, other) in zip(on_x86, on_arm64, strict=True)
    ]


def format_facts(facts: list[list[str]]) -> str:
    text = ""
    for group in ("fixed", "exported"):
        if fields := [f".{name}={value}," for kind, name, value in facts if kind == group]:
            lines = textwrap.wrap(" ".join(fields), 92)
            text += f"  .{group} = {{\n" + "".join(f"\t{line}\n" for line in lines) + "  },\n"
    return text


def read_rows(table: Path) -> Rows:
    text = table.read_text() if table.exists() else ""
    pattern = r"^\{ \.release = \{ (\d+), (\d) \},(?: \.since = (\d+),)?\n(.*?)^\},\n"
    rows = re.finditer(pattern, text, re.M | re.S)
    return {(int(row[1]), int(row[2]), int(row[3] or 0)): row[4] for row in rows}


def row_start(rows: Rows, release: Release) -> Release:
    """The first release of the row that holds for this one."""
    earlier = [other for other in rows if other[:2] == release[:2] and other <= release]
    return max(earlier, default=release)


def format_rows(rows: Rows) -> str:
    """Leaves out a row that only repeats the one before. A version's first holds from its start."""
    text, last = "", None
    for (minor, free_threaded, micro), row in sorted(rows.items()):
        since = f" .since = {micro}," if last and last[:2] == (minor, free_threaded) else ""
        if last != (minor, free_threaded, row):
            text += f"{{ .release = {{ {minor}, {free_threaded} }},{since}\n{row}}},\n"
        last = (minor, free_threaded, row)
    return text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    parser.add_argument("--table", default="*", help="only this one")
    parser.add_argument("--check", action="store_true", help="write nothing; fail on a difference")
    parser.add_argument("--moved", action="store_true", help="start a new row at each release")
    parser.add_argument(
        "--free-threaded", action="store_true", help="read the headers as that build would"
    )
    arguments = parser.parse_args()

    builds = [ask(python) for python in arguments.pythons]
    if arguments.free_threaded:
        builds = [((minor, 1, micro), include) for (minor, _, micro), include in builds]
    status = 0
    for probe in sorted(PROBES.glob(f"{arguments.table}.c")):
        table = ROWS / f"{probe.stem}.inc"
        rows = read_rows(table)
        for release, include in builds:
            row = format_facts(find_facts(probe, release, include))
            start = release if arguments.moved else row_start(rows, release)
            if arguments.check and rows.get(start) != row:
                print(f"{table.name} disagrees with {include}, which gives:\n{row}")
                status = 1
            rows[start] = row
        if not arguments.check:
            origin = f"/* Written by scripts/derive_rows.py from scripts/probes/{probe.name}. */\n"
            table.write_text(origin + format_rows(rows))
    return status


if __name__ == "__main__":
    sys.exit(main())
