"""pybpf top, driven through a real terminal and through pipes."""

import json
import os
import re
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.paths import PYBPF, TARGETS
from support.pybpf import Folded, pybpf
from support.pythons import Python
from support.targets import wait_until
from support.terminal import Terminal

DEBIAN = Python("debian")
TOP = PYBPF.with_name("pybpf-top")
FAST = ("-r", 997, "--interval", "100ms")
FUNCTION_ROW = re.compile(r"^ *([\d.]+) +([\d.]+) +\S+ +\S+ +(\S.*)$")


@pytest.fixture
def terminal(tmp_path):
    with Terminal(tmp_path) as opened:
        yield opened


@pytest.fixture
def shop(processes):
    return processes.target(DEBIAN, "top_shop.py")


@pytest.fixture
def screen(terminal, shop):
    terminal.run(TOP, *FAST, "-p", shop.pid)
    terminal.wait(lambda text: samples(text) > 200)
    return terminal


def move_on(shop, name):
    print(name, file=shop.stdin, flush=True)


def samples(text):
    found = re.search(r"(\d+) samples in", text)
    return int(found[1]) if found else 0


def rows(text):
    """The rows of the lower pane, as their text, own share and total share."""
    found = map(FUNCTION_ROW.match, text.partition("FUNCTION")[2].splitlines())
    return [(row[3], float(row[1]), float(row[2])) for row in found if row]


def names(text):
    return [row[0].split(" (")[0] for row in rows(text)]


def shares(text, name):
    return rows(text)[names(text).index(name)][1:]


def pids(text):
    return [int(pid) for pid in re.findall(r"(?m)^ *(\d+) [a-z]", text.partition("OWN%")[0])]


def cursor(terminal):
    """The line that has the cursor's background."""
    lines = terminal.text(styled=True).splitlines()[:-1]
    found = [line for line in lines if "\x1b[46m" in line and not re.search("OWN%|CPU%", line)]
    return re.sub(r"\x1b\[[\d;]*m", "", "".join(found))


def assert_restored(terminal, status):
    terminal.wait(f"status={status}\n")
    modes = ("alternate_on", "cursor_flag", "keypad_cursor_flag", "mouse_any_flag")
    assert [terminal.variable(mode) for mode in modes] == ["0", "1", "0", "0"]
    settings = subprocess.check_output(["stty", "-a", "-F", terminal.variable("pane_tty")])
    assert {b"echo", b"icanon", b"icrnl", b"onlcr"} <= set(settings.split())


@pytest.mark.pythons("debian", "3.12", "3.13", "3.14", "3.15")
def test_shows_the_hot_function_within_two_seconds(python, processes, terminal):
    shop = processes.target(python, "top_shop.py")
    # By the target's clock, which stands still while other work has the machine.
    stat = Path(f"/proc/{shop.pid}/schedstat")
    before = int(stat.read_text().split()[0])
    terminal.run(TOP, "-p", shop.pid)
    text = terminal.wait(lambda text: names(text)[:1] == ["hot"])
    assert int(stat.read_text().split()[0]) - before < 2e9

    version = ".".join(map(str, python.version))
    process = re.search(rf"{shop.pid} root +([\d.]+) R +[\d.]+M +1 {version}\.\S+ +top_shop", text)
    assert process and 0 < float(process[1]) <= 100, text
    assert "hot (top_shop.py)" in text
    terminal.press("q")
    assert_restored(terminal, 0)
    assert "samples taken" in terminal.text()


def test_recursion_counts_once(screen):
    text = screen.text()
    assert shares(text, "recurse") == pytest.approx((0, 25), abs=8)
    assert shares(text, "hot") == pytest.approx((75, 75), abs=8)


def test_sorting_and_lines(screen):
    screen.press("s")
    screen.wait(lambda text: "TOTAL%▾" in text and set(names(text)[:2]) == {"<module>", "serve"})
    screen.press(">")
    screen.wait(lambda text: "FUNCTION▴" in text and names(text) == sorted(names(text)))
    screen.press("I")
    screen.wait(lambda text: "FUNCTION▾" in text and names(text)[0] == "warm")
    screen.press("<", "<")
    screen.wait(lambda text: "OWN%▾" in text and names(text)[0] == "hot")

    screen.press("l")
    source = (TARGETS / "top_shop.py").read_text().splitlines()
    line = next(at for at, text in enumerate(source, 1) if "fmt: skip" in text)
    screen.wait(lambda text: rows(text)[0][0] == f"hot (top_shop.py:{line})")
    screen.press("l")
    screen.wait("hot (top_shop.py)")


def test_filter(screen):
    screen.type("/WAx")
    screen.wait("Nothing matches")
    screen.press("BSpace")
    screen.wait(lambda text: names(text) == ["warm"] and "Filter: WA" in text)
    screen.press("Enter")
    screen.wait(lambda text: 'matching "WA"' in text and "Quit" in text)
    screen.press("t")
    screen.wait(lambda text: names(text) == ["<module>", "serve", "recurse", "recurse", "warm"])
    screen.press("Escape")
    screen.wait(lambda text: " hot (" in text and "Call tree" in text)


def test_moving_the_cursor(screen):
    screen.press("p")
    order = names(screen.wait("PAUSED"))
    moves = {"Down": 1, "j": 2, "Up": 1, "k": 0, "End": -1, "Home": 0, "NPage": -1, "PPage": 0}
    for key, at in moves.items():
        screen.press(key)
        wait_until(lambda: f" {order[at]} (" in cursor(screen), key)  # noqa: B023
    screen.press("Right")
    screen.wait(lambda text: "hot (" not in text)
    screen.press("Left")
    screen.wait("hot (")


def test_the_mouse_selects_sorts_and_scrolls(terminal, shop):
    screen, click = terminal, terminal.click
    screen.run("env", "TERM=xterm", TOP, *FAST, "-p", shop.pid)
    screen.wait(lambda text: samples(text) > 200)
    screen.press("p")
    order = names(screen.wait("PAUSED"))
    click("warm (")
    wait_until(lambda: " warm (" in cursor(screen), "a click")
    click("warm (", button=65)
    below = order[order.index("warm") + 3]
    wait_until(lambda: f" {below} (" in cursor(screen), "the wheel")
    for arrow in "▴▾":
        click("FUNCTION")
        screen.wait(f"FUNCTION{arrow}")
    click(f"{shop.pid} root")
    screen.wait(f"of process {shop.pid}")


def test_callers_and_callees(screen):
    def sections(text):
        parts = re.split("(?m)^(?:Callers|This function|Callees)$", text)[1:]
        return [names("FUNCTION" + part) for part in parts]

    screen.press("Enter")
    screen.wait(lambda text: sections(text) == [["checkout"], ["hot"], []])
    screen.press("Up", "Enter", "Up", "c")
    text = screen.wait(lambda t: sections(t) == [["<module>"], ["serve"], ["checkout", "recurse"]])
    assert shares(text, "checkout") == pytest.approx((0, 75), abs=8)
    screen.press("Escape")
    screen.wait("Functions of")


def test_tree(screen):
    screen.press("t")
    expected = ["<module>", "serve", "├ checkout", "│ hot", "└ recurse", "recurse", "warm"]
    screen.wait(lambda text: names(text) == expected)
    screen.press("Down", "Down", "Space")
    screen.wait(lambda text: "[+] checkout" in text and " hot (" not in text)
    screen.press("Space")
    screen.wait("│ hot")
    screen.press("t")
    screen.wait("Functions of")


def test_pause_reset_and_span(screen, shop):
    screen.press("p")
    frozen = screen.wait("PAUSED")
    move_on(shop, "afterwards")
    time.sleep(0.4)
    assert screen.text() == frozen
    screen.press("p")
    screen.wait(lambda text: {"hot", "afterwards"} <= set(names(text)))
    for span in ("last 60s", "all time", "last 5s", "last 60s"):
        screen.press("w")
        screen.wait(span)
    screen.press("r")
    screen.wait(lambda text: "afterwards" in names(text) and "hot" not in names(text))


@pytest.mark.full
def test_old_samples_leave_the_screen(screen, shop):
    move_on(shop, "afterwards")
    screen.wait(lambda text: "afterwards" in names(text) and "hot" not in names(text))
    screen.press("w")
    screen.wait(lambda text: "hot" in names(text))


def test_save(screen, tmp_path):
    screen.press("p")
    shown = samples(screen.wait("PAUSED"))
    screen.type("Sshown.folded\n")
    screen.wait("wrote shown.folded")
    stacks = Folded.parse((tmp_path / "shown.folded").read_text())
    assert stacks.total() == shown
    assert stacks.functions().most_common(1)[0][0] == ("<module>", "serve", "checkout", "hot")

    screen.type("S\n")
    dated = re.search(r"wrote (pybpf-\S+)", screen.wait("wrote pybpf-"))[1]
    assert (tmp_path / dated).stat().st_size
    screen.type("Smissing/x.txt\n")
    screen.wait("cannot write missing/x.txt: No such file")
    screen.type("S-\n")
    screen.wait("Name a regular file")


def test_help_and_repaint(screen):
    screen.press("?")
    screen.wait(lambda text: "Draw the screen again" in text and "counts once." in text)
    screen.press("x", "p")
    screen.wait("PAUSED")
    Path(screen.variable("pane_tty")).write_text("\x1b[20;1Hscribble")
    screen.wait("scribble")
    screen.press("C-l")
    screen.wait(lambda text: "scribble" not in text and "hot" in names(text))

    screen.resize(80, 16)
    screen.press("h")
    assert "Ctrl-L" not in screen.wait("Any key shows more")
    screen.press("Space")
    screen.wait("Ctrl-L")


def test_choosing_a_process(processes, terminal, shop):
    other = processes.target(DEBIAN, "top_shop.py")
    move_on(other, "elsewhere")
    terminal.run(TOP, *FAST, "-p", shop.pid, "-p", other.pid)
    terminal.wait(lambda text: {"hot", "elsewhere"} <= set(names(text)))

    terminal.press("Tab", "<", "<")
    terminal.wait(lambda text: "PID▴" in text and pids(text) == sorted([shop.pid, other.pid]))
    terminal.press(*["Down"] * (1 + (shop.pid > other.pid)))
    terminal.wait(lambda text: f"of process {shop.pid}" in text and "elsewhere" not in text)
    terminal.press("Escape")
    terminal.wait("of all processes")

    terminal.type(f"/{other.pid}\n")
    terminal.wait(lambda text: pids(text) == [other.pid] and names(text)[:1] == ["elsewhere"])
    other.kill()
    assert "elsewhere" in terminal.wait("[exited]")


def test_resize(screen):
    for columns, lines in ((140, 40), (3, 2), (40, 10), (80, 24)):
        screen.resize(columns, lines)
        if columns > 3:
            text = screen.wait(lambda text: "Quit" in text.splitlines()[-1] and " hot " in text)
            assert len(text.splitlines()) == lines
            screen.wait(lambda text: ("█" in text) == (columns == 140))  # noqa: B023


@pytest.mark.parametrize(
    ("name", "status"), [("INT", 0), ("TERM", 0), ("HUP", 0), ("USR1", 138), ("ABRT", 134)]
)
def test_a_signal_restores_the_terminal(terminal, shop, name, status):
    terminal.type("ulimit -c 0\n")
    terminal.run(TOP, "-p", shop.pid)
    terminal.wait("Quit")
    os.kill(terminal.child, signal.Signals[f"SIG{name}"])
    assert_restored(terminal, status)


def test_an_error_leaves_the_terminal_alone(terminal):
    terminal.run(TOP, "--", "no-such-command")
    text = terminal.wait(lambda text: "pybpf: " in text and re.search(r"status=\d", text))
    assert_restored(terminal, re.search(r"status=([1-9]\d*)", text)[1])


def test_it_ends_when_the_terminal_goes(screen):
    top = os.pidfd_open(screen.child)
    screen.close()
    assert select.select([top], [], [], 20)[0]
    os.close(top)


def test_suspending(screen):
    screen.press("C-z")
    assert_restored(screen, 128 + signal.SIGTSTP)
    screen.type("fg\n")
    screen.wait("Quit")
    screen.press("t")
    screen.wait("Call tree")


def test_the_end_of_the_target_leaves_its_table(screen, shop):
    screen.press("Enter")
    screen.wait("Callers")
    shop.kill()
    assert_restored(screen, 0)
    assert names(screen.text())[0] == "hot"


def test_a_command(terminal):
    code = "import time\ndef burn():\n while time.process_time() < {}: pass\nburn(); exit(7)"
    terminal.run(TOP, "--", DEBIAN.path, "-c", code.format(0.5))
    assert_restored(terminal, 7)
    assert names(terminal.text())[0] == "burn"

    terminal.run(TOP, "--", DEBIAN.path, "-c", code.format(60))
    terminal.wait(lambda text: "Quit" in text and "burn" in names(text))
    terminal.press("q")
    assert_restored(terminal, 128 + signal.SIGTERM)


def test_names_stay_text(screen, shop):
    title = screen.variable("pane_title")
    move_on(shop, "\x1b]2;owned\x07\x1b[2J%s%n\u202e")
    screen.wait(r"\x1b]2;owned\x07\x1b[2J%s%n\u202e")
    assert screen.variable("pane_title") == title


def test_wide_characters_keep_to_their_row(screen, shop):
    move_on(shop, "e\u0301" + "計算" * 40)
    text = screen.wait("e\u0301計算")
    [line] = [line for line in text.splitlines() if "計" in line]
    assert len(line) - 1 + len(re.findall("[計算]", line)) == 79
    assert "hot" in names(text)


def test_no_color_and_no_unicode(terminal, shop):
    move_on(shop, "計算")
    terminal.run("env", "NO_COLOR=1", "LC_ALL=C", TOP, *FAST, "-p", shop.pid)
    assert terminal.wait(r"\u8a08\u7b97").isascii()
    styled = terminal.text(styled=True)
    codes = {int(c) for found in re.findall(r"\x1b\[([\d;]+)m", styled) for c in found.split(";")}
    assert 7 in codes and not codes & {*range(30, 39), *range(40, 49)}


@pytest.mark.parametrize("kind", ["dumb", "no-such-terminal"])
def test_a_terminal_that_cannot_draw_gets_text(terminal, shop, kind):
    terminal.run("env", f"TERM={kind}", TOP, "-d", "300ms", "-r", 997, "-p", shop.pid)
    text = terminal.wait("status=0")
    assert f"type '{kind}'" in text and "hot (top_shop.py)" in text


def test_without_a_terminal_it_prints_each_interval(shop):
    options = ("--iterations", 3, "--sort", "total", "--rows", 2)
    result = pybpf("top", "-r", 997, "--interval", "200ms", *options, "-p", shop.pid)
    reports = re.split(r"(?m)^\d{4}-.* samples of cpu time.*$", result.stdout)[1:]
    assert len(reports) == 3 and "\x1b" not in result.stdout
    assert sorted(names(reports[-1])) == ["<module>", "serve"]
    assert re.search(rf"{shop.pid} root .*top_shop.py", reports[-1])


def test_batch_on_a_terminal(terminal, shop):
    terminal.run(TOP, "--batch", "--lines", "-d", "300ms", "-r", 997, "-p", shop.pid)
    assert rows(terminal.wait("status=0"))[0][0].startswith("hot (top_shop.py:")


def test_json(shop):
    result = pybpf("top", "--json", "-r", 997, "--interval", "500ms", "-d", 1, "-p", shop.pid)
    first, report = map(json.loads, result.stdout.splitlines())
    taken = int(re.search(r"(\d+) samples taken", result.stderr)[1])
    assert first["samples"] + report["samples"] == pytest.approx(taken, rel=0.1)

    [process] = report["processes"]
    assert (process["pid"], process["samples"]) == (shop.pid, report["samples"])
    sampled = 100 * report["samples"] / 997 / (report["duration_ns"] / 1e9)
    assert process["cpu_percent"] == pytest.approx(sampled, abs=15)
    hot = report["functions"][0]
    assert (hot["name"], hot["qualname"], hot["kind"]) == ("hot", "hot", "python")
    assert hot["filename"] == "top_shop.py"
    assert hot["own_ns"] == pytest.approx(hot["own_percent"] * report["samples"] / 997e-7, rel=0.01)


def test_a_closed_pipe_ends_it_quietly(processes, shop):
    top = processes.start(TOP, *FAST, "-p", shop.pid, stderr=subprocess.PIPE)
    top.stdout.readline()
    top.stdout.close()
    assert top.wait(20) == 0
    assert len(top.stderr.readlines()) == 1


def test_a_full_disk_is_an_error(shop):
    with open("/dev/full", "w") as full:
        streams = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
        result = pybpf("top", *FAST, "-p", shop.pid, status=1, **streams)
    assert "No space left" in result.stderr


def test_with_no_target_it_watches_its_whole_namespace():
    shop = f"sleep 60 | {DEBIAN.path} {TARGETS}/top_shop.py >&2"
    script = f"{shop} & {TOP} --json --interval 0.5 -d 1.5 -r 499"
    namespace = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    output = subprocess.check_output([*namespace, "sh", "-c", script], timeout=60)
    report = json.loads(output.splitlines()[-1])
    assert [process["pid"] < 10 for process in report["processes"]] == [True]
    assert report["functions"][0]["name"] == "hot"


@pytest.mark.parametrize(
    "option", [("--interval", "1ms"), ("--iterations", "0"), ("--sort", "size"), ("--rows", "x")]
)
def test_wrong_usage(option):
    assert f"'{option[1]}'" in pybpf("top", *option, "-p", os.getpid(), status=2).stderr
