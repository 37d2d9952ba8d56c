"""The agent's config file, its reload, and the files that deploy it."""

import re
import subprocess

import pytest
import yaml

from support.agent import (
    CLEAN_ENVIRONMENT,
    Agent,
    ask_cpu_time,
    assert_no_gap,
    start_service,
    worth_sending,
)
from support.paths import PYBPF, ROOT
from support.pprof import SECOND
from support.pybpf import pybpf
from support.pythons import Python
from support.receivers import Receiver
from support.targets import wait_until

DAEMONSET = ROOT / "packaging/container/daemonset.yaml"
CONFIG = """\
# A comment
rate = 49
interval = 2m
max-size = 200M
otlp = http://localhost:4318

[labels]
region = são paulo
"""


def check(directory, content, *flags, status=0, **variables):
    path = directory / "agent.conf"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    environment = {**CLEAN_ENVIRONMENT, **variables}
    result = pybpf(
        "agent", "--check-config", "--config", path, *flags, status=status, env=environment
    )
    return result.stderr if status else result.stdout


def settings(printed):
    return dict(re.findall(r"^(\S+) = ?(.*)", printed, re.M))


def test_flags_outrank_the_file_which_outranks_the_environment(tmp_path):
    printed = check(
        tmp_path,
        "proxy = http://user:secret@localhost:3128\ndir = store\n" + CONFIG,
        *("-r", "7", "--label", "region=eu", "--interval", "5"),
        OTEL_EXPORTER_OTLP_ENDPOINT="http://localhost:1",
        OTEL_EXPORTER_OTLP_TIMEOUT="2500",
    )
    expected = {
        "rate": "7",
        "interval": "5",
        "region": "eu",
        "otlp": "http://localhost:4318",
        "max-size": "200M",
        "timeout": "2500ms",
        "keep": "7d",
        "dir": f"{tmp_path}/store",
        "proxy": "http://***@localhost:3128",
    }
    assert settings(printed).items() >= expected.items()
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    "content",
    [
        CONFIG.replace("\n", "\r\n"),
        CONFIG.replace("\n", "\r"),
        "\ufeff" + CONFIG.removeprefix("# A comment\n"),
        CONFIG.encode("utf-16"),
        CONFIG.rstrip(),
        CONFIG.replace("\n", " \t\n   ")
        .replace(" = ", "\t=\u00a0")
        .replace("[labels]", "[ labels ]"),
        re.sub(r" = (.*)", r'="\1" # why', CONFIG),
        "[agent]\n" + CONFIG.replace("max-size", "Max_Size"),
    ],
    ids=["crlf", "cr", "bom", "utf-16", "unended", "spaces", "quotes", "section"],
)
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, content):
    assert check(tmp_path, content) == check(tmp_path, CONFIG)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("intervall = 5", "intervall: there is no such key"),
        ("interval = soon", "interval: 'soon' is not a duration"),
        ("interval = 0", "interval: '0' is not a duration from 100ms"),
        ("interval =", "interval: '' is not a duration"),
        ("rate = -1", "rate: '-1' is not a rate"),
        ("max-size = 1,5G", "max-size: '1,5G' is not a size"),
        ("no-auth = perhaps", "no-auth: 'perhaps' is neither yes nor no"),
        ("otlp = collector:4318", "otlp: this is not an http or https URL"),
        ("proxy = socks5://localhost", "proxy: the proxy is not an http URL"),
        ("listen = 99999", "listen: '99999' is not an address"),
        ("listen = 0.0.0.0:9000", "listen: 0.0.0.0:9000 would show this host's stacks"),
        ("listen = [::]:9000", "listen: [::]:9000 would show this host's stacks"),
        ("token-file = /dev/null", "token-file: /dev/null does not hold one token"),
        ("token-file = /dev/zero", "token-file: /dev/zero is over 65536 bytes"),
        ("ca-file = /nowhere", "ca-file: cannot use /nowhere: No such file"),
        ("keep = 2d", "keep: it was set before"),
        ("just words", "this is neither KEY = VALUE nor a [section]"),
        ("host = " + "x" * 300, "host: the line is over"),
    ],
)
def test_an_error_names_its_file_line_and_key(tmp_path, line, complaint):
    said = check(tmp_path, f"keep = 1d\n\n{line}\ntimeout = 3\n", status=1)
    assert f"{tmp_path}/agent.conf:3: {complaint}" in said


def test_other_mistakes_are_named_too(tmp_path):
    assert ":2: pid: pybpf sets the label" in check(tmp_path, "[labels]\npid = 1", status=1)
    assert ":2: keep: this is a setting" in check(tmp_path, "[labels]\nkeep = 1d", status=1)
    assert ":2: url: there is no section [otlp]" in check(tmp_path, "[otlp]\nurl = x", status=1)
    assert "is not text" in check(tmp_path, b"rate = 1\0", status=1)
    assert "--interval: 'x' is not a duration" in check(tmp_path, "", "--interval=x", status=2)
    assert "--no-auth to go without" in check(tmp_path, "", "--listen=:9000", status=2)
    assert "listen = :9000" in check(tmp_path, "", "--listen=:9000", "--no-auth")
    grpc = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": "http://localhost:1",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
    }
    assert "speaks http/protobuf, not grpc" in check(tmp_path, "", status=1, **grpc)

    (tmp_path / "headers").write_text("X-Fine: yes\nhunter2\n")
    said = check(tmp_path, "otlp = http://localhost:1\notlp-headers = headers", status=1)
    assert f":2: otlp-headers: {tmp_path}/headers:2: this is not a header" in said
    assert "hunter2" not in said


def test_sighup_applies_a_good_config_and_keeps_the_old_one_for_a_bad(processes, tmp_path):
    receiver = processes.enter_context(Receiver())
    config = tmp_path / "agent.conf"
    config.write_text("interval = 0.2\nrate = 199\n[labels]\nrelease = one\n")
    agent = Agent(
        processes, tmp_path / "store", "--config", config, "-p", start_service(processes).pid
    )

    def wait_for(release, rate):
        def found():
            windows = [w for w in agent.windows() if w.period == SECOND // rate and w.start > began]
            return release in (labels["release"] for w in windows for labels in w.labels())

        began = max((window.start for window in agent.windows()), default=0)
        wait_until(found, f"release {release} at {rate} Hz")

    wait_for("one", 199)
    second = f"interval = 0.2\nlisten = 0\notlp = {receiver.url}\n[labels]\nrelease = two\n"
    config.write_text("rate = 199\n" + second)
    agent.reload()
    wait_for("two", 199)
    config.write_text("rate = 299\n" + second)
    agent.reload()
    wait_for("two", 299)

    for mistake in ("rate = fast\n", f"listen = {receiver.server_port}\n"):
        config.write_text(f"{mistake}[labels]\nrelease = three\n")
        agent.reload(says="the old config stays")
    assert "agent.conf:1: rate: 'fast'" in agent.log
    assert "agent.conf:1: listen: cannot listen" in agent.log
    wait_for("two", 299)

    windows = agent.stop()
    assert_no_gap(windows)
    sent = receiver.windows()
    assert sent and sent == worth_sending(windows)[-len(sent) :]


def test_a_reload_says_what_changed_and_ends_no_window_for_less(processes, tmp_path):
    receiver = processes.enter_context(Receiver())
    config, headers = tmp_path / "agent.conf", tmp_path / "headers"
    config.write_text("interval = 1h\nrate = 199\n")
    headers.write_text("X-Key: old\n")
    service = start_service(processes)
    agent = Agent(processes, tmp_path / "store", "--config", config, "-p", service.pid)
    for _ in range(10):
        agent.reload(says="reloaded the config: nothing has changed\n")

    url = receiver.url.replace("//", "//me:hunter2@")
    config.write_text(f"interval = 60m\nrate = 199\notlp = {url}\notlp-headers = headers\n")
    shown = url.replace("me:hunter2", "***")
    agent.reload(says=f"reloaded the config: otlp = {shown}, otlp-headers = {headers}\n")
    (newer := tmp_path / "newer").write_text("X-Key: new\n")
    newer.replace(headers)
    agent.reload(says="reloaded the config: otlp-headers has a newer file\n")
    before = ask_cpu_time(service)
    wait_until(lambda: ask_cpu_time(service) > before + 0.2, "CPU time", 60)

    assert len(agent.stop()) == 1
    assert [request.headers["X-Key"] for request in receiver.requests] == ["new"]


def test_systemd_accepts_the_unit_and_rates_it_safe(tmp_path):
    unit = tmp_path / "pybpf-agent.service"
    text = (ROOT / "packaging/systemd" / unit.name).read_text()
    unit.write_text(text.replace("/usr/bin/pybpf", str(PYBPF)))
    verified = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True)
    assert (verified.returncode, verified.stderr) == (0, b"")
    rating = ["systemd-analyze", "security", "--offline=true", "--threshold=33", unit]
    subprocess.run(rating, check=True, capture_output=True)


def test_the_example_config_shows_the_true_defaults(tmp_path):
    example = (ROOT / "packaging/systemd/agent.conf").read_text()
    uncommented = re.sub(r"^#([a-z-]+ =)", r"\1", example, flags=re.M)
    assert (
        settings(uncommented) == settings(check(tmp_path, "")) == settings(check(tmp_path, example))
    )


def test_the_daemonset_gives_valid_settings_and_the_units_capabilities(tmp_path):
    documents = yaml.safe_load_all(DAEMONSET.read_text())
    by_kind = {document["kind"]: document for document in documents}
    [container] = by_kind["DaemonSet"]["spec"]["template"]["spec"]["containers"]
    (token := tmp_path / "token").write_text("secret")
    flags = [word for word in container["args"][1:] if not word.startswith("--config")]
    check(tmp_path, by_kind["ConfigMap"]["data"]["agent.conf"], *flags, "--token-file", token)

    unit = (ROOT / "packaging/systemd/pybpf-agent.service").read_text()
    granted = re.search(r"^AmbientCapabilities=(.*)", unit, re.M)[1].replace("CAP_", "").split()
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"], "add": granted}


@pytest.mark.full
def test_the_daemonset_follows_the_schemas_of_kubernetes():
    python = Python("debian")
    command = [python, "-m", "kubernetes_validate", "--strict", DAEMONSET]
    environment = python.environment_with("kubernetes-validate==1.37.0")
    assert subprocess.check_output(command, env=environment).count(b"passed") == 3


def test_the_dockerfile_installs_each_library_that_the_binary_needs():
    needed = re.findall(
        r"NEEDED +(\S+)",
        subprocess.check_output(["objdump", "-p", ROOT / "build/pybpf"], text=True),
    )
    owners = subprocess.check_output(
        ["dpkg", "-S", *(f"*-linux-gnu/{n}" for n in needed)], text=True
    )
    packages = {line.split(":")[0] for line in owners.splitlines()}
    assert "libcurl4" not in packages, "it would slow the start of every command"
    packages.add("libcurl4")
    assert packages - {"libc6"} <= set((DAEMONSET.parent / "Dockerfile").read_text().split())
