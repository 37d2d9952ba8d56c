"""What vmlinux/ declares of the kernel's types is what real kernels have."""

import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

from support.btf import Types, btf_of_image
from support.builds import HOST_ARCH
from support.cache import cached
from support.guest import GUESTS
from support.paths import ROOT

# Shapes of releases between those of the guests.
UNSEEN = ("___6_4", "___6_7")
# It has shrunk, and is read at whatever size it has.
ANY_SIZE = {"task_struct.on_cpu"}


def declared(arch, directory):
    """The members of each struct that the headers declare for this architecture."""
    headers = [h for h in sorted(ROOT.glob("vmlinux/*.h")) if h.stem not in ("x86", "arm64")]
    target = {"amd64": "x86", "arm64": "arm64"}[arch]
    multiarch = subprocess.check_output(["cc", "-print-multiarch"], text=True).strip()
    clang = ["clang-16", "-target", "bpf", f"-D__TARGET_ARCH_{target}", f"-I{ROOT}", "-xc", "-"]
    clang.append(f"-idirafter/usr/include/{multiarch}")
    includes = "".join(f'#include "{header}"\n' for header in headers)
    source = subprocess.check_output([*clang, "-E"], input=includes, text=True)
    names = re.findall(r"^struct (\w+) \{", source, re.M)
    uses = "".join(f"struct {name} a_{name};\n" for name in names)
    output = directory / "declared.o"
    subprocess.run([*clang, "-g", "-c", "-o", output], input=includes + uses, text=True, check=True)
    return {name: Types(output).members(name) for name in names}


@cache
def types_of(guest):
    def extract(directory):
        image = (guest.files() / "vmlinuz").read_bytes()
        (directory / "vmlinux").write_bytes(btf_of_image(image))

    return Types(cached(f"btf/{guest}", extract) / "vmlinux")


@pytest.mark.parametrize("arch", ["amd64", "arm64"])
def test_each_member_is_real_and_has_its_real_size(arch, tmp_path):
    kernels = {str(guest): types_of(guest) for guest in GUESTS if guest.arch == arch}
    if arch == HOST_ARCH:
        kernels["this machine"] = Types(Path("/sys/kernel/btf/vmlinux"))
    everywhere = [types_of(guest) for guest in GUESTS] + list(kernels.values())

    structs = declared(arch, tmp_path)
    assert structs["task_struct"][".tgid"] == 4
    for flavour, members in structs.items():
        name = flavour.split("___")[0]
        known = set().union(*(types.members(name) for types in everywhere))
        assert flavour.endswith(UNSEEN) or set(members) <= known, flavour
        for kernel, types in kernels.items():
            real = types.members(name)
            for member in set(members) & set(real):
                assert name + member in ANY_SIZE or members[member] == real[member], (
                    f"{flavour}{member} on {kernel}"
                )
