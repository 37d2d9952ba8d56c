"""Telling the application's code from its libraries', and the options that every command shares."""

import base64
import gzip
import json
import re

import pytest

from support.ground.backends import start_listening
from support.ground.client import Client
from support.ground.packages import environment_of
from support.pybpf import pybpf, record
from support.pythons import Python
from support.saved import folded, save, table

PYTHON = Python("debian")
SITE = "/venv/lib/python3.12/site-packages"
SERVED = f"""\
run ({SITE}/web/a.py:1);route ({SITE}/web/b.py:2);view (/srv/shop.py:3);get ({SITE}/db/a.py:4) 6
run ({SITE}/web/a.py:1);route ({SITE}/web/b.py:2);view (/srv/shop.py:5);[wait sleep] 3
run ({SITE}/web/a.py:1);poll ({SITE}/web/b.py:6) 1
"""
WORK = """\
import json, time
def work():
    while time.process_time() < 0.3:
        json.dumps(list(range(50)), indent=1)
"""
INSTALLED = """\
import pricing
def view():
    return b"%d" % pricing.price()
def wsgi(environ, start_response):
    start_response("200 OK", [])
    return [view()]
async def asgi(scope, receive, send):
    assert scope["type"] == "http"
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": view()})
"""


def stacks(*flags):
    return {";".join(key): n for key, n in folded("-", *flags, input=SERVED).functions().items()}


def test_my_code_and_its_overrides():
    assert stacks("--my-code") == {"view": 9, "[outside your code]": 1}
    assert stacks("--my-code", "--app", "db") == {
        "view;get": 6,
        "view": 3,
        "[outside your code]": 1,
    }
    assert stacks("--my-code", "--app", "*", "--library", "/srv/*")["run;route"] == 3
    assert stacks("--fold-libraries") == {"run;view;get": 6, "run;view;[wait sleep]": 3, "run": 1}


def test_diff_compares_my_code(tmp_path):
    inputs = (
        save(tmp_path, "before", SERVED),
        save(tmp_path, "after", SERVED.replace(" 6\n", " 60\n")),
    )
    rows = json.loads(pybpf("diff", "--json", "--my-code", *inputs).stdout)["functions"]
    assert {row["name"]: row["own"]["after"] for row in rows} == {
        "view": 63,
        "[outside your code]": 1,
    }


def test_a_wait_is_charged_to_its_line():
    assert {row["line"]: row["own"] for row in table("-", input=SERVED)["lines"]}[5] == 3
    lines = pybpf("report", "-", "--sort", "total", input=SERVED).stdout.partition("LINE\n")[2]
    assert " run (" in lines.splitlines()[0]


def test_template_arguments_are_shortened():
    names = {
        "std::map<int, std::less<int> >::find": "std::map<...>::find",
        "<Vec<polars::Series> as Drop>::drop": "<Vec<...> as Drop>::drop",
        "sum<double>": "sum<double>",
        "Shape::operator<": "Shape::operator<",
    }
    text = pybpf("report", "-", input="".join(f"{name} (libx.so) 1\n" for name in names)).stdout
    assert set(re.findall(r"1  (\S.*) \(libx.so\)", text)) == set(names.values())


@pytest.mark.parametrize("start", ["inline", "installed"])
def test_an_application_with_no_files_of_its_own(start, tmp_path):
    package = tmp_path / "site-packages" / "shop"
    package.mkdir(parents=True)
    (package / "__main__.py").write_text(f"{WORK}work()")
    arguments = ["-c", f"{WORK}work()"] if start == "inline" else ["-m", "shop"]
    recording = record("--my-code", "--", PYTHON, *arguments, cwd=package.parent)
    pybpf("record", "-o", tmp_path / "saved.pb.gz", "--", PYTHON, *arguments, cwd=package.parent)
    for stacks in recording.stacks, folded(tmp_path / "saved.pb.gz", "--my-code"):
        assert stacks.functions().share(lambda stack: stack == ("<module>", "work")) > 0.7


@pytest.mark.parametrize(
    "command",
    [
        "gunicorn --workers 1 --bind fd://{fd} catalog.web:wsgi",
        pytest.param("uvicorn --workers 2 --fd {fd} catalog.web:asgi", marks=pytest.mark.full),
    ],
)
def test_an_installed_application_under_a_server(command, processes, tmp_path):
    site = tmp_path / "site-packages"
    (site / "catalog").mkdir(parents=True)
    (site / "catalog" / "web.py").write_text(INSTALLED)
    (site / "pricing.py").write_text("def price():\n    return sum(range(2_000_000))")
    environment = environment_of(PYTHON) | {"XDG_RUNTIME_DIR": str(tmp_path)}
    arguments = [PYTHON, "-m", *command.split()]
    server, port = start_listening(processes, arguments, env=environment, cwd=site)
    client = Client(port, "/")
    client.get("/")
    with client.under_load(clients=1, paths=["/"]):
        pybpf("record", "-d", 0.5, "-o", tmp_path / "saved.pb.gz", "-p", server.pid)
        slow = pybpf("requests", "--threshold", "10ms", "-d", 1, "-p", server.pid).stdout
    entry = command.rpartition(":")[2]
    assert re.search(rf"cpu +{entry} .* → view \(catalog/web.py:3\) → price\n", slow), slow
    stacks = folded(tmp_path / "saved.pb.gz", "--my-code").functions()
    assert stacks.under("view")
    assert {name for stack in stacks for name in stack} <= {
        *("wsgi", "asgi", "view", "<module>", "[outside your code]")
    }
    assert not folded(tmp_path / "saved.pb.gz", "--my-code", "--library", "catalog").under("view")


def test_record_takes_the_options_of_a_table():
    flags = ("-f", "text", "--rows", 2, "--sort", "total", "--nolineno")
    text = pybpf("record", *flags, "--", PYTHON, "-c", f"{WORK}work()").stdout
    assert re.findall(r"\d  (\S+) \(", text) == ["<module>", "work"]


def test_a_chrome_trace_nests_and_takes_its_time(tmp_path):
    trace = tmp_path / "trace.json"
    pybpf("record", "-f", "chrometrace", "-F", "-o", trace, "--", PYTHON, "-c", f"{WORK}work()")
    begun, microseconds = [], 0
    for event in json.loads(trace.read_text()):
        if event["ph"] == "B":
            begun.append(event)
        elif event["ph"] == "E":
            start = begun.pop()
            assert start["name"] == event["name"] and start["ts"] <= event["ts"]
            microseconds += (event["ts"] - start["ts"]) * (event["name"] == "work")
    assert not begun
    assert microseconds > 200_000


@pytest.mark.parametrize("command", ["dump", "ps", "tasks", "heap"])
def test_a_command_that_starts_none_offers_none(command):
    said = pybpf(command, "--help").stdout + pybpf(command, "stray", status=2).stderr
    assert "-p PID" in said or "--pid" in said
    assert "CMD" not in said and "after --" not in said
    if command != "ps":
        assert "CMD" not in pybpf(command, status=2).stderr


@pytest.mark.parametrize("command", ["latency", "gc", "requests", "heap", "top", "report", "diff"])
def test_no_command_refuses_all_rows(command):
    assert "0 for all" in " ".join(pybpf(command, "--rows", 0, "--help").stdout.split())


@pytest.mark.full
def test_all_rows_of_a_ranking():
    naps = [f"def nap{n}(): time.sleep(0.03)\nnap{n}()" for n in range(12)]
    run = ["--summary", "--idle", "--", PYTHON, "-c", "\n".join(["import time", *naps])]
    ranked = pybpf("latency", "--rows", 0, *run).stdout
    assert len(set(re.findall(r"nap\d+", ranked))) > 10 and "--rows shows" not in ranked


def test_source_comes_from_the_processs_own_file_system(tmp_path):
    for side in ("host", "container"):
        (tmp_path / side).mkdir()
        (tmp_path / side / "app.py").write_text(WORK.replace("=1)", f"=1)  # {side}'s") + "work()")
    script = f"mount --bind container host && exec {PYTHON.path} {tmp_path}/host/app.py"
    command = ["unshare", "--mount", "sh", "-c", script]
    pybpf("record", "--source", "-o", "page.html", "--", *command, cwd=tmp_path)
    packed = max(re.findall(r"H4sI[\w+/=]+", (tmp_path / "page.html").read_text()), key=len)
    payload = gzip.decompress(base64.b64decode(packed)).decode()
    assert "container's" in payload and "host's" not in payload
