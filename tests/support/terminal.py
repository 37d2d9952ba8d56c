"""A terminal to type into and read, in a tmux server of its own."""

import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path


class Terminal:
    """It starts with a shell, so that what a program leaves behind can be seen."""

    def __init__(self, directory, columns=80, lines=24):
        self.home = tempfile.TemporaryDirectory()
        shell = ["env", "-u", "NO_COLOR", "LC_ALL=C.UTF-8", "PS1=$ ", "sh"]
        self.tmux("new-session", "-d", "-c", directory, "-x", columns, "-y", lines, *shell)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        if os.path.exists(self.home.name):
            self.tmux("kill-server")
            self.home.cleanup()

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", Path(self.home.name, "socket")]
        environment = {**os.environ, "LC_ALL": "C.UTF-8"}
        return subprocess.check_output([*command, *map(str, arguments)], env=environment).decode()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def click(self, word, button=0, times=1):
        """On the one line that holds `word`, as xterm spells it: the program needs TERM=xterm."""
        [(y, line)] = [pair for pair in enumerate(self.text().splitlines(), 1) if word in pair[1]]
        press = f"\x1b[<{button};{line.index(word) + 1};{y}"
        self.type((f"{press}M" if button else f"{press}M{press}m") * times)

    def run(self, *command):
        """Starts a command, whose status is printed as "status=N" when it ends."""
        self.type(f"clear; {shlex.join(map(str, command))}; echo status=$?\n")

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def variable(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    @property
    def child(self):
        """The pid of the command that is running."""
        shell = self.variable("pane_pid")
        return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())

    def text(self, *, styled=False):
        return self.tmux("capture-pane", "-p", *["-e"] * styled)

    def wait(self, wanted, timeout=20):
        """Returns the screen once it holds `wanted`, or once that function of it is true."""
        deadline = time.monotonic() + timeout
        while True:
            text = self.text()
            if wanted(text) if callable(wanted) else wanted in text:
                return text
            assert time.monotonic() < deadline, f"the screen never showed {wanted}:\n{text}"
            time.sleep(0.02)
