"""Making pprof files by the book, without pybpf, and asking Go's pprof about a file."""

import gzip
import re
import subprocess
from dataclasses import dataclass, field

SECOND = 10**9


def varint(number):
    number &= (1 << 64) - 1
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def message(*fields):
    """Encodes (field, integer or bytes) pairs. Lists are left unpacked, as the format allows."""
    return b"".join(
        varint(key << 3) + varint(value)
        if isinstance(value, int)
        else varint(key << 3 | 2) + varint(len(value)) + value
        for key, value in fields
    )


@dataclass
class Pprof:
    """A profile of Python frames, each given as "name" or "name:line"."""

    start: int = 1_700_000_000 * SECOND
    duration: int = 10 * SECOND
    period: int = SECOND // 100
    kind: tuple = ("cpu", "nanoseconds")
    comments: tuple = ()
    strings: dict = field(default_factory=lambda: {"": 0})
    locations: dict = field(default_factory=dict)
    samples: list = field(default_factory=list)

    def text(self, string):
        return self.strings.setdefault(string, len(self.strings))

    def add(self, stack, count, **labels):
        """The stack is root first. A label may have a list of values."""
        # Ids need be neither small nor in order.
        ids = [self.locations.setdefault(f, 10**12 - 7 * len(self.locations)) for f in stack]
        fields = [*((1, i) for i in reversed(ids)), (2, count), (2, count * self.period)]
        for key, values in labels.items():
            for value in values if isinstance(values, list) else [values]:
                pair = (3, value) if isinstance(value, int) else (2, self.text(value))
                fields.append((3, message((1, self.text(key)), pair)))
        self.samples.append(message(*fields))
        return self

    def value_type(self, name, unit):
        return message((1, self.text(name)), (2, self.text(unit)))

    def encode(self):
        kind = self.value_type(*self.kind)
        fields = [(1, self.value_type("samples", "count")), (1, kind), (11, kind)]
        fields += [(9, self.start), (10, self.duration), (12, self.period)]
        fields += [(13, self.text(comment)) for comment in self.comments]
        fields += [(2, sample) for sample in self.samples]
        if any(frame.startswith("[wait ") for frame in self.locations):
            fields.append((3, message((1, 1), (5, self.text("[marker]")))))
        for frame, number in self.locations.items():
            name, line = re.fullmatch(r"(.*?)(?::(\d+))?", frame, re.DOTALL).groups()
            place = (4, message((1, number), (2, int(line or 0))))
            fields.append((4, message((1, number), (2, int(name.startswith("[wait "))), place)))
            fields.append((5, message((1, number), (2, self.text(name)), (4, self.text("app.py")))))
        return message(*fields, *((6, string.encode()) for string in self.strings))

    def write(self, path):
        path.write_bytes(gzip.compress(self.encode()))
        return path


def go_pprof(*arguments):
    command = ["go", "tool", "pprof", "-symbolize=none", *arguments]
    return subprocess.run(command, capture_output=True, check=True).stdout


def go_top(path, *options):
    """The total, and (own, total) by function. A unit, if there is one, is cut off."""
    text = go_pprof("-top", "-nodefraction=0", *options, path).decode()
    rows = re.findall(
        r"^ *(\d+)\S* +\S+% +\S+% +(\d+)\S* +\S+%  (.+?)(?: \(\S*inline\))?$", text, re.M
    )
    total = int(re.search(r"of (\d+)\S* total", text)[1])
    return total, {name: (int(own), int(cumulative)) for own, cumulative, name in rows}
