"""Making up an agent's store as the first release wrote it: windows, and no summaries."""

import random
from dataclasses import dataclass

from support.agent import Agent
from support.pprof import SECOND, Pprof, message
from support.pythons import Python

MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
SERVICES = [f"service-{number:02}" for number in range(20)]


def make_store(directory):
    directory.mkdir(exist_ok=True)
    (directory / "FORMAT").write_text("pybpf-store 1\n")
    return directory


def put_window(store, start, duration, content):
    (store / f"{start}-{duration}.pb.gz").write_bytes(content)


def count_summaries(store):
    return sum(path.read_bytes().count(b"\n") for path in store.glob("summaries/*"))


def serve_store(processes, store):
    """An agent in UTC that adds no window for an hour. Its page is at `url`."""
    idle = processes.start(Python("debian"), "-c", "print(flush=True); input()")
    idle.stdout.readline()
    flags = ["--listen", "0", "--interval", "1h", "--keep", "30d", "-p", idle.pid]
    agent = Agent(processes, store, *flags, env={"TZ": "UTC"})
    agent.url = f"http://127.0.0.1:{agent.port}/"
    return agent


@dataclass
class Week:
    """Twenty services that use a tenth of a CPU each, with two incidents and an outage.

    At `spike`, service-13 spends a minute of one more CPU in rebuild_index. At `deploy`, service-04
    goes from version 1.0 to 1.1, which adds validate_schema. Nothing is recorded for the six hours
    from `outage`.
    """

    end: int
    window: int = MINUTE

    def __post_init__(self):
        self.start = self.end - 7 * DAY
        self.spike = self.start + 2 * DAY + 97 * MINUTE
        self.outage = self.start + 4 * DAY
        self.deploy = self.start + 5 * DAY + 12 * HOUR

    def encode(self, seed, spiking, deployed):
        dice, profile = random.Random(seed), Pprof(start=0, duration=self.window)
        tenth = self.window // profile.period // 10
        for service in SERVICES:
            new = deployed and service == "service-04"
            labels = {"service": service, "version": "1.1" if new else "1.0"}
            shares = {"render": 0.5, "query": 0.3, "encode": 0.2}
            shares |= {"validate_schema": 0.15} if new else {}
            shares |= {"rebuild_index": 10} if spiking and service == "service-13" else {}
            for function, share in shares.items():
                # The same windows come again and again, so they vary less than samples do.
                count = round(dice.gauss(tenth * share, (tenth * share / 4) ** 0.5))
                profile.add(["serve:1", "handle:7", f"{function}:20"], max(count, 1), **labels)
        return profile.encode()

    def write(self, directory):
        store, made = make_store(directory), {}
        for start in range(self.start, self.end, self.window):
            if self.outage <= start < self.outage + 6 * HOUR:
                continue
            spiking = self.spike <= start < self.spike + MINUTE
            kind = start // self.window % 60, spiking, start >= self.deploy
            if kind not in made:
                made[kind] = self.encode(*kind)
            # Of a field that comes twice, the last counts.
            put_window(store, start, self.window, made[kind] + message((9, start)))
        return store
