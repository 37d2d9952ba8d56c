"""Programs that embed Python."""

import subprocess

from support.paths import TARGETS


def build_host(path, *flags):
    """Builds tests/targets/host.c, which takes python's arguments, on Debian's libpython."""
    subprocess.run(["cc", "-o", path, TARGETS / "host.c", *(flags or ["-lpython3.11"])], check=True)
    return path
