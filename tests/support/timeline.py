"""Making up a saved profile with times and pauses, as user/format/pprof.h describes it."""

import re

MILLISECOND = 1_000_000
START = 1_700_000_000 * 10**9


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Encodes (field number, integer or bytes) pairs."""
    return b"".join(
        varint(field << 3) + varint(value)
        if isinstance(value, int)
        else varint(field << 3 | 2) + varint(len(value)) + value
        for field, value in fields
    )


class Timeline:
    """Wall time at 100 Hz. Times are in milliseconds, and stacks are folded, with whole paths."""

    PERIOD = 10

    def __init__(self, duration, title, tally, start=START):
        self.start = start
        self.strings = {"": 0}
        self.locations = {}
        wall = message((1, self.string("wall")), (2, self.string("nanoseconds")))
        comments = "#pybpf 1", f"Target: {title}", f"Tally: {tally}"
        self.fields = [
            (1, message((1, self.string("samples")), (2, self.string("count")))),
            (1, wall),
            (11, wall),
            (12, self.PERIOD * MILLISECOND),
            (9, start),
            (10, duration * MILLISECOND),
            *((13, self.string(comment)) for comment in comments),
        ]

    def string(self, text):
        return self.strings.setdefault(text, len(self.strings))

    def location(self, frame):
        if frame not in self.locations:
            number = self.locations[frame] = len(self.locations) + 1
            python = re.fullmatch(r"(.*) \((.*):(\d+)\)", frame)
            name, path, line = python.groups() if python else (frame, "", 0)
            kind = self.string("[python]" if python else "[marker]")
            self.fields += [
                (3, message((1, number), (4, path.rfind("/") + 1), (5, kind))),
                (5, message((1, number), (2, self.string(name)), (4, self.string(path)))),
                (4, message((1, number), (2, number), (4, message((1, number), (2, int(line)))))),
            ]
        return self.locations[frame]

    def label(self, key, value):
        text = isinstance(value, str)
        return message((1, self.string(key)), (2, self.string(value)) if text else (3, value))

    def sample(self, stack, count, labels):
        locations = b"".join(varint(self.location(frame)) for frame in stack.split(";")[::-1])
        values = varint(count) + varint(count * self.PERIOD * MILLISECOND)
        encoded = [(3, self.label(key, value)) for key, value in labels]
        self.fields.append((2, message((1, locations), (2, values), *encoded)))

    def run(self, stack, start, end, **labels):
        """A sample for each period."""
        ends = range(start + self.PERIOD, end + 1, self.PERIOD)
        times = [("pybpf.time", self.start + time * MILLISECOND) for time in ends]
        self.sample(stack, len(times), [*labels.items(), *times])

    def wait(self, stack, start, end, **labels):
        """One sample that stands for all of the periods."""
        count = (end - start) // self.PERIOD
        timing = [("pybpf.time", self.start + end * MILLISECOND), ("pybpf.count", count)]
        self.sample(stack, count, [*labels.items(), *timing])

    def pause(self, kind, stack, start, end, **labels):
        timing = [
            ("pybpf.time", self.start + start * MILLISECOND),
            ("pybpf.duration", (end - start) * MILLISECOND),
        ]
        self.sample(stack, 0, [*labels.items(), ("pybpf.event", kind), *timing])

    def __bytes__(self):
        return message(*self.fields, *((6, text.encode()) for text in self.strings))
