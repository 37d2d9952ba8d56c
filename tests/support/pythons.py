"""The interpreters under test: Debian's, and those that scripts/fetch_pythons.py installs."""

import hashlib
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support.cache import cached
from support.paths import CACHE, ROOT

CPYTHONS = (
    "debian",
    *("3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"),
)
# The oldest release of each version that conda-forge has, and those at which offsets moved. Each is
# installed when a test first wants it, which only those of the full tier do.
PATCH_RELEASES = (
    *("3.8.2", "3.9.0", "3.10.0", "3.11.0", "3.12.0", "3.13.0", "3.13.0t", "3.13.5"),
    *("3.14.0", "3.14.0t", "3.14.4", "3.14.4t", "3.15.0"),
)
PYPYS = ("debian-pypy", "pypy3.9")


@dataclass(frozen=True)
class Python:
    """Stands for the path of its executable wherever one is expected."""

    name: str

    def __fspath__(self):
        return str(self.path)

    @property
    def path(self):
        if self.name == "debian":
            return Path("/usr/bin/python3")
        if self.name == "debian-pypy":
            return Path("/usr/bin/pypy3")
        if self.name in PATCH_RELEASES:
            fetch = [sys.executable, ROOT / "scripts/fetch_pythons.py", CACHE, self.name]
            cached(f"fetched-pythons/{self.name}", lambda _: subprocess.run(fetch, check=True))
        return CACHE / "python" / self.name / "bin/python"

    @property
    def version(self):
        return tuple(map(int, self.output("print(*sys.version_info[:2])").split()))

    def output(self, code):
        return subprocess.check_output([self, "-c", f"import sys\n{code}"], text=True).strip()

    def environment_with(self, *requirements):
        """An environment in which this interpreter can import these packages from PyPI."""
        digest = hashlib.sha256(" ".join(sorted(requirements)).encode()).hexdigest()[:12]
        installer = sys.executable if self.name == "debian" else self

        def install(directory):
            pip = [installer, "-m", "pip", "install", "--quiet", "--target", directory]
            subprocess.run([*pip, *requirements], check=True)

        return {**os.environ, "PYTHONPATH": str(cached(f"site/{self.name}-{digest}", install))}
