"""Installs the conda-forge interpreters that the tests profile, each in CACHE/python/NAME.

fetch_pythons.py CACHE           the newest release of each version
fetch_pythons.py CACHE NAME...   these, which may also be patch releases: 3.14.0, 3.13.0t
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler

SPECS = {
    **{f"3.{minor}": f"python 3.{minor}.* *_cpython" for minor in range(7, 13)},
    **{f"3.{minor}": f"python 3.{minor}.* *_cp3{minor}" for minor in range(13, 16)},
    **{f"3.{minor}t": f"python 3.{minor}.* *_cp3{minor}t" for minor in (13, 14)},
    "pypy3.9": "python 3.9.* *_pypy",
}


def spec_of(name: str) -> str:
    if name in SPECS:
        return SPECS[name]
    release = name.removesuffix("t")
    version = release.rpartition(".")[0]
    return SPECS[version + name.removeprefix(release)].replace(f"{version}.*", f"=={release}")


async def fetch(cache: Path, names: list[str]) -> None:
    gateway = rattler.Gateway(cache_dir=cache / "conda/index")
    for name in names:
        prefix = cache / "python" / name
        if (prefix / ".complete").exists():
            continue
        print(f"Installing Python {name} in {prefix}", file=sys.stderr)
        records = await rattler.solve(
            ["conda-forge"],
            [spec_of(name), "pip"],
            gateway=gateway,
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=cache / "conda/packages", show_progress=False
        )
        (prefix / ".complete").touch()


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1]), sys.argv[2:] or list(SPECS)))
    # A thread of rattler's that is still at work can abort the interpreter as it finalizes.
    os._exit(0)
