"""The members of the structs in a file of BTF, through libbpf."""

import lzma
import struct
import subprocess
from ctypes import CDLL, c_char_p, c_longlong, c_void_p, string_at
from functools import cache

INT, POINTER, STRUCT, UNION, TYPEDEF = 1, 2, 4, 5, 8
HEADER = b"\x9f\xeb\x01\x00\x18\x00\x00\x00"

libbpf = CDLL("libbpf.so.1")
libbpf.btf__parse.restype = libbpf.btf__type_by_id.restype = c_void_p
libbpf.btf__name_by_offset.restype = c_char_p
libbpf.btf__resolve_size.restype = c_longlong


class Types:
    def __init__(self, path):
        self.btf = c_void_p(libbpf.btf__parse(bytes(path), None))
        assert self.btf, f"{path} has no BTF"

    def describe(self, number):
        """The kind of the type behind any typedefs, and the name and type of each member."""
        address = libbpf.btf__type_by_id(self.btf, libbpf.btf__resolve_type(self.btf, number))
        _, info = struct.unpack("II", string_at(address, 8))
        kind = info >> 24 & 31
        count = info & 0xFFFF if kind in (STRUCT, UNION) else 0
        members = struct.iter_unpack("III", string_at(address + 12, 12 * count))
        return kind, [
            (libbpf.btf__name_by_offset(self.btf, at).decode(), member) for at, member, _ in members
        ]

    def flatten(self, number, path):
        kind, members = self.describe(number)
        if kind not in (STRUCT, UNION):
            scalar = kind in (INT, POINTER)
            yield path, libbpf.btf__resolve_size(self.btf, number) if scalar else None
        for name, member in members:
            yield from self.flatten(member, f"{path}.{name}" if name else path)

    @cache  # noqa: B019
    def members(self, name):
        """The size of each `.member.inner` of a struct; None for what is no number or pointer."""
        number = libbpf.btf__find_by_name_kind(self.btf, name.encode(), STRUCT)
        return dict(self.flatten(number, "")) if number > 0 else {}


def btf_of_image(image):
    """Cuts the BTF out of a vmlinuz, compressed or not."""
    if HEADER not in image:
        setup_sectors, (payload,) = image[0x1F1], struct.unpack_from("I", image, 0x248)
        image = image[(setup_sectors + 1) * 512 + payload :]
        if image.startswith(b"\xfd7zXZ"):
            image = lzma.LZMADecompressor().decompress(image)
        else:
            image = subprocess.run(["zstd", "-dcq"], input=image, capture_output=True).stdout
    start = image.index(HEADER)
    strings_at, strings_size = struct.unpack_from("II", image, start + 16)
    return image[start : start + 24 + strings_at + strings_size]
