"""Running the agent, and reading what it stores and serves without pybpf's help."""

import gzip
import http.client
import os
import re
import signal
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from support.paths import PYBPF
from support.pythons import Python
from support.targets import wait_until

# Neither a receiver nor a proxy that the developer has set may hear from a test.
CLEAN_ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("OTEL_", "SUDO_")) and not name.lower().endswith("_proxy")
}


def start_service(processes, name="api", python=None, **variables):
    environment = {
        **CLEAN_ENVIRONMENT,
        **variables,
        **({"OTEL_SERVICE_NAME": name} if name else {}),
    }
    return processes.target(python or Python("debian"), "agent_service.py", env=environment)


def ask_cpu_time(service):
    print(file=service.stdin, flush=True)
    return float(service.stdout.readline())


def read_varint(data, at):
    number = shift = 0
    while True:
        number |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return number, at


def fields_of(data):
    """The values of a protobuf message by field. pprof has only varints and delimited ones."""
    fields, at = defaultdict(list), 0
    while at < len(data):
        key, at = read_varint(data, at)
        value, at = read_varint(data, at)
        if key & 7 == 2:
            value, at = data[at : at + value], at + value
        fields[key >> 3].append(value)
    return fields


def unpack(values):
    """The numbers of a list, whether it was packed or not."""
    for value in values:
        if isinstance(value, int):
            yield value
            continue
        at = 0
        while at < len(value):
            number, at = read_varint(value, at)
            yield number


def one(fields, key):
    return fields[key][0] if fields[key] else 0


def samples_of(top):
    """Each sample of a pprof profile, as its frames, its pairs of labels and its first value."""
    text = [string.decode() for string in top[6]]
    functions = {one(f, 1): (text[one(f, 2)], text[one(f, 4)]) for f in map(fields_of, top[5])}
    frames = {}
    for location in map(fields_of, top[4]):
        line = fields_of(location[4][0])
        frames[one(location, 1)] = (*functions[one(line, 1)], one(line, 2))
    for sample in map(fields_of, top[2]):
        labels = [
            (text[one(label, 1)], text[one(label, 2)] or one(label, 3))
            for label in map(fields_of, sample[3])
        ]
        yield tuple(frames[at] for at in unpack(sample[1])), labels, next(unpack(sample[2]))


def labelled_samples(path):
    """The names of each sample's functions, leaf first, with all of its labels."""
    samples = samples_of(fields_of(gzip.decompress(path.read_bytes())))
    return [([frame[0] for frame in stack], dict(labels)) for stack, labels, _ in samples]


@dataclass
class Window:
    """`samples` counts by (stack, labels): (name, file, line) leaf first, and a frozenset."""

    start: int
    duration: int
    period: int = field(compare=False)
    samples: Counter
    empty: bool = field(default=False, compare=False)  # it has no pause either
    sampled_period: int = field(init=False)

    def __post_init__(self):
        # OTLP gives the period with the samples, so a window of nothing but pauses has none.
        self.sampled_period = self.period if self.samples else 0

    @classmethod
    def from_pprof(cls, compressed):
        top = fields_of(gzip.decompress(compressed))
        samples, empty = Counter(), True
        for stack, labels, count in samples_of(top):
            # OTLP carries no death, nor the stacks of an event's other threads.
            empty &= ("pybpf.event", "death") in labels or "pybpf.thread" in dict(labels)
            own = {label for label in labels if not label[0].startswith("pybpf.")}
            samples[stack, frozenset(own)] += count
        return cls(one(top, 9), one(top, 10), one(top, 12), +samples, empty)

    @property
    def end(self):
        return self.start + self.duration

    def labels(self):
        return [dict(labels) for _, labels in self.samples]

    def under(self, name):
        return sum(n for (stack, _), n in self.samples.items() if name in (f[0] for f in stack))


def window_paths(directory):
    return sorted(Path(directory).glob("*.pb.gz"))


def read_store(directory):
    return [Window.from_pprof(path.read_bytes()) for path in window_paths(directory)]


def worth_sending(windows):
    return [window for window in windows if not window.empty]


def assert_no_gap(windows):
    assert [window.end for window in windows[:-1]] == [window.start for window in windows[1:]]


class Agent:
    """Starts it, under `wrapper` if there is one, and waits until it samples."""

    def __init__(self, processes, directory, *flags, wrapper=(), env=None, program=PYBPF):
        self.directory = directory
        self._log = processes.enter_context(tempfile.NamedTemporaryFile("a"))  # noqa: SIM115
        self.process = processes.start(
            *wrapper,
            *(program, "agent", "--dir", directory, *flags),
            stderr=self._log,
            env={**CLEAN_ENVIRONMENT, **(env or {})},
        )
        self.wait_to_say("profiling ")

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def port(self):
        return int(re.findall(r"listening on http://\S+:(\d+)/", self.log)[-1])

    def wait_to_say(self, text, times=1):
        wait_until(lambda: self.log.count(text) >= times or self.process.poll() is not None, text)
        assert self.log.count(text) >= times, self.log

    def windows(self):
        return read_store(self.directory)

    def wait_for_windows(self, count):
        """Waits for so many more to be stored."""
        known = set(window_paths(self.directory))
        wait_until(lambda: len({*window_paths(self.directory)} - known) >= count, "windows", 60)

    def wait_for_samples(self, service="api"):
        def seen():
            return [s for w in self.windows() for s in w.labels() if s["service"] == service]

        return wait_until(seen, f"samples of {service}")

    def get(self, path, method="GET", **headers):
        """The response, with its `body` read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def metrics(self):
        lines = self.get("/metrics").body.decode().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in pairs}

    def exported(self, result, receiver="otlp"):
        name = f'pybpf_export_windows_total{{receiver="{receiver}",result="{result}"}}'
        return self.metrics()[name]

    def reload(self, says="reloaded the config"):
        times = self.log.count(says) + 1
        self.process.send_signal(signal.SIGHUP)
        self.wait_to_say(says, times)

    def stop(self):
        """Returns the windows in its store."""
        self.process.terminate()
        assert self.process.wait(20) == 0, self.log
        return self.windows()
