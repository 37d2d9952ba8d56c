"""A guest boots once and runs many commands, whose outcomes the tests then read one by one."""

import json
from dataclasses import dataclass
from pathlib import Path

from support.guest import Guest
from support.pybpf import Folded

# For the guest's script: `step NAME COMMAND...`.
STEP = 'step() { name=$1; shift; "$@" >$name.out 2>$name.err; echo $? >$name.status; }'


@dataclass
class Steps:
    guest: Guest
    directory: Path

    def status(self, step):
        return int((self.directory / f"{step}.status").read_text())

    def stderr(self, step):
        return (self.directory / f"{step}.err").read_text()

    def stdout(self, step):
        assert self.status(step) == 0, self.stderr(step)
        return (self.directory / f"{step}.out").read_text()

    def stacks(self, step):
        return Folded.parse(self.stdout(step))

    def events(self, step, kind):
        events = map(json.loads, self.stdout(step).splitlines())
        return [event for event in events if event["kind"] == kind]
