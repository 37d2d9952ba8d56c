"""Has hatchling pack the binary: the static one of `make wheel`, or else one compiled here."""

from __future__ import annotations

import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ADVICE = """pybpf could not be compiled; the cause is above.
It needs Linux, make, gcc, clang, bpftool, and the libraries that docs/installing.md lists.
On Debian 12, `scripts/setup build` installs them. A wheel from `make wheel` needs none of them."""


class BinaryHook(BuildHookInterface):  # type: ignore[misc]
    def compile(self) -> Path:
        command = ["make", f"-j{os.cpu_count() or 1}", "WARNINGS=", "build/wheel/local"]
        try:
            subprocess.run(command, cwd=self.root, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise SystemExit(f"{error}\n{ADVICE}") from None
        return Path(self.root, "build/wheel/local")

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        tree = Path(os.environ.get("PYBPF_WHEEL_TREE") or self.compile())
        platform = os.environ.get("PYBPF_WHEEL_PLATFORM") or sysconfig.get_platform()
        build_data["tag"] = f"py3-none-{platform.replace('-', '_')}"
        build_data["pure_python"] = False
        # As "shared_data", it would be passed over for lying in a directory that git ignores.
        data = f"{self.metadata.name}-{self.metadata.version}.data/data"
        build_data["force_include"] = {str(tree / "share"): f"{data}/share"}
        build_data["shared_scripts"] = {
            str(tree / "bin/pybpf"): "pybpf",
            "packaging/wheel/pybpf-top": "pybpf-top",
        }
