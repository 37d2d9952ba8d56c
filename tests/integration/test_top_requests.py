"""Top's view by request."""

import json
import re

from support.ground import on_servers
from support.paths import PYBPF
from support.pythons import Python
from support.terminal import Terminal


def row(name, function):
    return lambda text: re.search(rf"{name} +[\d.]+ {function} \(faults.py:\d+\)", text)


@on_servers("gunicorn-gthread", "uvicorn", "celery", pythons=["debian"], workers=1)
def test_a_request_leads_to_its_own_functions(server, tmp_path):
    paths = ["/burn_cpu?ms=100", "/slow_regex?ms=50"]
    burn, regex = map(server.name_of, paths)
    with Terminal(tmp_path) as terminal, server.under_load(clients=1, paths=paths):
        flags = ["--requests", "--interval", 0.2, "-p", server.pid]
        terminal.run("env", "TERM=xterm", PYBPF, "top", *flags)
        terminal.wait(lambda text: row(burn, "burn_cpu")(text) and regex in text)
        terminal.press("p")
        assert "R Requests" in terminal.wait("PAUSED")

        terminal.click(regex, times=2)
        terminal.wait(f"Functions of {regex} in all processes")
        terminal.press("m")
        text = terminal.wait("in your code")
        assert "slow_regex (" in text and "burn_cpu" not in text

        terminal.press("Escape")
        terminal.wait("HOTTEST LINE")
        terminal.press("Enter")
        terminal.wait(f"of {regex} in")

        terminal.press("R", "/", *"burn", "Enter")
        terminal.wait(lambda text: "matching" in text and burn in text and regex not in text)
        terminal.press("R")
        terminal.wait(lambda text: "burn_cpu (" in text and "slow_regex (" in text)


@on_servers("gunicorn-gthread", core=(), pythons=["debian"], workers=1)
def test_requests_as_json_agree_with_the_client(processes, server):
    flags = ["--requests", "--mode", "wall", "--no-idle", "--interval", 0.3, "-p", server.pid]
    top = processes.start(PYBPF, "top", "--json", *flags)
    name = server.name_of("/plain_sleep")

    def rows_of(line):
        return [each for each in json.loads(line)["requests"] if each["request"] == name]

    top.stdout.readline()
    took_ns = sum(server.fault("plain_sleep", ms=500).duration_ns for _ in range(4))
    top.terminate()
    rows = [each for line in top.stdout for each in rows_of(line)]
    assert 0.85 < sum(each["total_ns"] for each in rows) / took_ns < 1.05
    longest = max(rows, key=lambda each: each["total"])
    assert longest["function"] == "plain_sleep"
    assert min(longest["wait_percent"], longest["line_percent"]) > 80


def test_without_the_option_the_view_says_so(processes, tmp_path):
    target = processes.target(Python("debian"), "top_shop.py")
    with Terminal(tmp_path) as terminal:
        terminal.run(PYBPF, "top", "-p", target.pid)
        assert "Requests" not in terminal.wait("Quit")
        terminal.press("R")
        terminal.wait("start top with --requests")
