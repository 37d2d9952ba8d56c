"""Derives the per-version tables in user/runtime/cpython/rows from CPython's headers.

Each scripts/probes/NAME.c is compiled against each interpreter that is named, and what it prints
replaces that version's row in rows/NAME.inc. The rows of other versions stay as they are.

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
print(sys.version_info[1], sysconfig.get_config_var("Py_GIL_DISABLED") or 0)
print(sysconfig.get_path("include"))
"""

Release = tuple[int, int]  # the minor version, and whether it is free-threaded


def ask(python: str) -> tuple[Release, str]:
    numbers, include = subprocess.check_output([python, "-c", QUESTION], text=True).splitlines()
    minor, free_threaded = map(int, numbers.split())
    return (minor, free_threaded), include


@cache
def toolchain(machine: str) -> tuple[list[str], list[str]]:
    """The command that compiles for a machine, and the one that runs its programs."""
    if machine == os.uname().machine:
        return ["cc"], []
    unpack = [str(ROOT / "scripts/sysroot"), MACHINES[machine]]
    sysroot = subprocess.check_output(unpack, text=True).strip()
    target = [f"--target={machine}-linux-gnu", f"--sysroot={sysroot}", "-fuse-ld=lld", "-static"]
    return ["clang-16", *target], [f"qemu-{machine}"]


def run_probe(probe: Path, include: str, machine: str) -> list[list[str]]:
    compiler, emulator = toolchain(machine)
    flags = ["-w", f"-I{include}", f"-I{include}/internal", f"-I{include}/internal/mimalloc"]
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


def find_facts(probe: Path, include: str) -> list[list[str]]:
    on_x86, on_arm64 = (run_probe(probe, include, machine) for machine in MACHINES)
    return [
        [kind, name, one if one == other else f"BY_ARCH({one},{other})"]
        for (kind, name, one), (_, _, other) in zip(on_x86, on_arm64, strict=True)
    ]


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
            row = format_row(release, find_facts(probe, include))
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
