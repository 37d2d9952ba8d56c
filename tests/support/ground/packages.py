"""The frameworks of the proving ground, installed once for each interpreter."""

import contextlib
from pathlib import Path

from support.paths import TARGETS

APPLICATIONS = TARGETS / "ground"


def environment_of(python):
    """An environment in which `python` can import the applications and all that they need."""
    lines = (APPLICATIONS / "requirements.txt").read_text().splitlines()
    pins = [line for line in lines if not line.startswith("#")]
    # Compiling every module would double the time to install, and few of them are imported.
    environment = python.environment_with("--no-deps", "--no-compile", *pins)
    # A library is told from an application by the name of its directory.
    site = Path(environment["PYTHONPATH"], "site-packages")
    with contextlib.suppress(FileExistsError):
        site.symlink_to(".")
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return environment | {
        "PYTHONPATH": f"{APPLICATIONS}:{site}",
        "PYTHONPYCACHEPREFIX": f"{site}/__pycache__",
    }
