"""The package under a real systemd and the image under a real podman, with nothing weakened."""

import base64
import functools
import json
import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from support import debian
from support.agent import Window
from support.hosts import build_host
from support.machines import Namespaces, Qemu
from support.paths import ROOT, TARGETS
from support.targets import wait_until

pytestmark = pytest.mark.timeout(2400)

SETTINGS = "rate = 97\ninterval = 1\nnative = yes\nkernel = yes\n"
LIBPYTHON = "/usr/lib/*/libpython3.11.so.1.0"
PACKER = "/srv/test/packer.py"
POD = "0b9e6f0c-5d2a-4c57-9a53-7f1d2c3b4a5e"
PYTHONS = ("static", "shared", "replaced", "contained", "copied-up")
DROP_IN = "/etc/systemd/system/pybpf-agent.service.d/test.conf"
SYS_ADMIN = 1 << 21
CAPABILITY_KEYS = ("AmbientCapabilities", "CapabilityBoundingSet")

# runc, with these limits, needs no CAP_SYS_RESOURCE, which a machine that runs the tests may lack.
PODMAN_RUN = "podman --runtime runc run --pids-limit=-1 --ulimit nofile=1024 --ulimit nproc=1024"

# Each has a libpython of its own, so that none is known from another's.
START_PYTHONS = f"""
start() {{
    name=$1; shift
    systemd-run -q -u $name -p User=www-data -E OTEL_SERVICE_NAME=$name "$@"
}}
start static /usr/bin/python3 {PACKER}
for name in shared replaced; do
    install -D -m 600 -o www-data -t /opt/$name {LIBPYTHON}
    start $name -E LD_LIBRARY_PATH=/opt/$name /srv/test/host {PACKER}
done
contain() {{
    {PODMAN_RUN} -d --name $1 --network none -e OTEL_SERVICE_NAME=$1 -v /srv/test:/srv/test:ro \\
        --cgroup-parent kubepods-burstable-pod{POD.replace("-", "_")}.slice \\
        --rootfs /srv/python:O sh -c "$2 && exec /srv/test/host {PACKER}"
}}
mkdir -p /var/log/pods/shop_checkout-0_{POD}
contain contained true
contain copied-up 'chown nobody {LIBPYTHON}'
until grep -q libpython /proc/$(systemctl show -P MainPID replaced)/maps; do sleep 0.1; done
install -t /opt/replaced {LIBPYTHON}
grep -q 'libpython.*deleted' /proc/$(systemctl show -P MainPID replaced)/maps
"""


@pytest.fixture(scope="module", params=[Namespaces, pytest.param(Qemu, marks=pytest.mark.full)])
def machine(request, tmp_path_factory):
    """It has the package installed, and runs each of PYTHONS as a service of that name."""
    files = tmp_path_factory.mktemp("machine")
    files.chmod(0o755)
    shutil.copy(debian.package(), files / "pybpf.deb")
    shutil.copy(TARGETS / "packer.py", files)
    build_host(files / "host")
    for options in ("--only-keep-debug host host.debug", "-S --add-gnu-debuglink=host.debug host"):
        subprocess.run(["objcopy", *options.split()], cwd=files, check=True)
    with request.param() as machine:
        machine.boot({"test": files, "image": debian.image_root(), "python": debian.host_root()})
        machine.run("dpkg --install /srv/test/pybpf.deb")
        machine.run(START_PYTHONS)
        yield machine


class Deployed:
    """An agent on the machine: the directory of its store, and the command that gives its log."""

    def __init__(self, machine, store, show_log):
        self.machine, self.store, self.show_log = machine, store, show_log

    @property
    def log(self):
        return self.machine.run(f"{self.show_log} 2>&1")

    def wait_until(self, condition, what):
        try:
            return wait_until(condition, what, self.machine.timeout_s)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log}") from None

    def next_windows(self):
        """Waits for windows, and takes them out of the store."""
        script = f"""sleep 1; for file in {self.store}/*.pb.gz; do
            [ ! -e $file ] || {{ base64 -w0 $file; echo; rm $file; }}
        done"""
        lines = self.machine.run(script).split()
        return [Window.from_pprof(base64.b64decode(line)) for line in lines]

    def wait_for(self, wanted):
        """Waits until each of `wanted` has been true of some (stack, labels)."""
        missing = dict(wanted)

        def all_seen():
            for window in self.next_windows():
                for stack, labels in window.samples:
                    for name in [n for n, holds in missing.items() if holds(stack, dict(labels))]:
                        del missing[name]
            return not missing

        self.wait_until(all_seen, missing.keys())

    def metric(self, name, host="127.0.0.1"):
        fetch = f"import urllib.request as r; print(r.urlopen('http://{host}:7071/metrics').read().decode())"
        text = self.machine.run(f"python3 -c {shlex.quote(fetch)}")
        return float(re.search(rf"^{re.escape(name)} (\S+)", text, re.M)[1])


def names(stack):
    return [name for name, _, _ in reversed(stack)]


def whole_profiles(services):
    """Each has a stack that is whole, from the C library's start through Python into zlib."""

    def is_whole(service, stack, labels):
        # The name of the host's main() is only in a debug file, which is found by its path.
        main = [] if service == "static" else ["main"]
        path = ["_start", *main, "Py_RunMain", "<module>", "pack", "deflate"]
        known = [name for name in names(stack) if name in {*path, "[unknown]", "[truncated]"}]
        return labels["service"] == service and known == path

    return {service: functools.partial(is_whole, service) for service in services}


def assert_profiles_everything(agent):
    agent.wait_for(
        {
            **whole_profiles(PYTHONS),
            "a pod": lambda _, labels: labels.get("pod") == "checkout-0",
            "a kernel frame": lambda stack, _: any("_sys_" in name for name in names(stack)),
        }
    )
    assert "cannot" not in agent.log


def permitted(machine, pid):
    return int(machine.run(f"grep CapPrm /proc/{pid}/status").split()[1], 16)


def assert_gave_up_admin(machine, pid):
    assert permitted(machine, pid) and not permitted(machine, pid) & SYS_ADMIN
    helpers = machine.run(f"cat /proc/{pid}/task/*/children").split()
    assert [permitted(machine, helper) for helper in helpers] == [SYS_ADMIN] * is_paranoid(machine)


def is_paranoid(machine):
    paranoia = int(machine.run("cat /proc/sys/kernel/perf_event_paranoid"))
    assert paranoia == 3 or not isinstance(machine, Qemu)
    return paranoia > 2


@pytest.fixture
def unit(machine):
    machine.write("/etc/pybpf/agent.conf", f"{SETTINGS}listen = :7071\nno-auth = yes\n")
    invocation = "$(systemctl show -P InvocationID pybpf-agent)"
    yield Deployed(
        machine, "/var/lib/pybpf", f"journalctl -o cat _SYSTEMD_INVOCATION_ID={invocation}"
    )
    machine.run(f"""systemctl disable --now pybpf-agent
        rm -rf {DROP_IN} /var/lib/pybpf/*
        systemctl daemon-reload""")


def amend_unit(machine, *lines):
    machine.write(DROP_IN, "\n".join(["[Service]", *lines, ""]))
    machine.run("systemctl daemon-reload")


def doctor(machine):
    result = machine.attempt("pybpf doctor --as-unit --json")
    assert result.stdout, result.stderr
    checks = {check["check"]: check for check in json.loads(result.stdout)}
    assert result.returncode == any(check["status"] == "failed" for check in checks.values())
    return checks


def test_the_unit_profiles_every_kind_of_python(machine, unit):
    machine.run("systemctl enable --now pybpf-agent")
    assert_profiles_everything(unit)
    assert_gave_up_admin(machine, machine.run("systemctl show -P MainPID pybpf-agent").strip())
    for host in ("127.0.0.1", "[::1]"):
        assert unit.metric('pybpf_processes{state="unreadable"}', host) == 0

    # Each of these opens perf events, long after the capability has gone.
    machine.write("/etc/pybpf/agent.conf", "rate = 89\ninterval = 1\noff-cpu = yes\npauses = yes\n")
    machine.run("systemctl reload pybpf-agent")
    unit.wait_until(lambda: "reload" in unit.log, "the reload")
    unit.wait_for({"a wait": lambda stack, _: names(stack)[-1].startswith("[wait")})
    assert "cannot" not in unit.log and "missing" not in unit.log

    machine.run("systemctl stop pybpf-agent")
    assert machine.run("systemctl show -P Result pybpf-agent") == "success\n"


def test_the_unit_samples_a_cgroup_and_a_cpu_that_comes_on_line(machine, unit):
    """The agent hands its helper the cgroup's descriptor. Only a guest has CPUs of its own."""
    command = "/usr/bin/pybpf agent --config /etc/pybpf/agent.conf --cgroup /system.slice"
    amend_unit(machine, "ExecStart=", f"ExecStart={command}")
    if isinstance(machine, Qemu):
        machine.run("echo 0 >/sys/devices/system/cpu/cpu1/online")
    machine.run("systemctl start pybpf-agent")
    unit.wait_for(whole_profiles(["static"]))
    if not isinstance(machine, Qemu):
        return
    machine.run(f"""echo 1 >/sys/devices/system/cpu/cpu1/online
        systemd-run -q -u pinned -p CPUAffinity=1 python3 {PACKER}""")
    unit.wait_for({"a sample": lambda _, labels: labels["service"] == "pinned"})
    machine.run("systemctl stop pinned")


def test_a_python_that_cannot_be_read_is_counted_and_logged_once(machine, unit):
    amend_unit(
        machine,
        *(f"{key}=~CAP_CHECKPOINT_RESTORE CAP_SYS_ADMIN" for key in CAPABILITY_KEYS),
    )
    if is_paranoid(machine):
        machine.run("systemctl start pybpf-agent")
        unit.wait_until(lambda: "kernel.perf_event_paranoid is 3" in unit.log, "the refusal")
        assert "CAP_PERFMON" not in unit.log
        assert "kernel.perf_event_paranoid is 3" in doctor(machine)["perf"]["detail"]
        return
    machine.run("systemctl start pybpf-agent")
    unit.wait_for(whole_profiles(["static", "shared", "contained"]))
    assert unit.metric('pybpf_processes{state="unreadable"}') == 1
    pid = machine.run("systemctl show -P MainPID replaced").strip()
    [complaint] = re.findall("cannot.*", unit.log)
    assert f"process {pid}," in complaint and "lacks CAP_CHECKPOINT_RESTORE" in complaint


def test_doctor_judges_the_units_own_conditions(machine, unit):
    checks = doctor(machine)
    for name in ("privileges", "seccomp", "perf", "bpf", "native", "waits", "watchpoints"):
        assert checks[name]["status"] == "ok", checks[name]
    amend_unit(machine, "SystemCallFilter=~perf_event_open \\", "  sync")
    for check in map(doctor(machine).get, ("seccomp", "perf")):
        assert "a seccomp filter refuses perf_event_open" in check["detail"]
    amend_unit(machine, "AmbientCapabilities=~CAP_SYSLOG")
    assert doctor(machine)["privileges"]["detail"].startswith("it lacks CAP_SYSLOG, so")
    assert b"systemctl cat absent" in machine.attempt("pybpf doctor --as-unit=absent").stderr


def daemonset_command(machine, spared=()):
    """What runs the DaemonSet's container, under podman's default seccomp profile."""
    documents = yaml.safe_load_all((ROOT / "packaging/container/daemonset.yaml").read_text())
    by_kind = {document["kind"]: document for document in documents}
    pod = by_kind["DaemonSet"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    context = container["securityContext"]
    assert pod["hostPID"] and context["seccompProfile"] == {"type": "RuntimeDefault"}
    assert context["readOnlyRootFilesystem"] and not context["allowPrivilegeEscalation"]

    machine.write("/pod/config/agent.conf", by_kind["ConfigMap"]["data"]["agent.conf"] + SETTINGS)
    machine.write("/pod/token/token", "secret")
    machine.run("mkdir -p /pod/store")
    sources = {v["name"]: v.get("hostPath", {}).get("path") for v in pod["volumes"]}
    sources.update({name: f"/pod/{name}" for name in ("config", "token", "store")})
    options = ["--pid=host", "--network=none", "--read-only", f"--user={context['runAsUser']}"]
    options += ["--security-opt=no-new-privileges", "-v=/usr/bin/pybpf:/usr/bin/pybpf:ro"]
    options += [f"--security-opt=apparmor={context['appArmorProfile']['type'].lower()}"]
    options += [f"--cap-drop={name}" for name in context["capabilities"]["drop"]]
    options += [f"--cap-add={n}" for n in context["capabilities"]["add"] if n not in spared]
    for mount in container["volumeMounts"]:
        access = "ro" if mount.get("readOnly") else "rw"
        options.append(f"-v={sources[mount['name']]}:{mount['mountPath']}:{access}")
    arguments = [word.replace("$(NODE_NAME)", "node") for word in container["args"]]
    words = [*options, "--rootfs", "/srv/image:O", *debian.image_command(arguments)]
    return f"{PODMAN_RUN} --name agent {shlex.join(words)}"


@pytest.fixture
def container(machine):
    yield Deployed(machine, "/pod/store", "podman logs agent")
    machine.run("podman rm --force --ignore agent; rm -r /pod")


def test_the_daemonsets_container_profiles_every_kind_of_python(machine, container):
    machine.run(daemonset_command(machine).replace(" run ", " run -d ", 1))
    assert_profiles_everything(container)
    assert_gave_up_admin(machine, machine.run("podman inspect -f {{.State.Pid}} agent").strip())


def test_a_container_is_told_of_its_seccomp_profile(machine, container):
    result = machine.attempt(daemonset_command(machine, spared=["SYS_ADMIN"]))
    assert result.returncode == 1
    assert b"a seccomp filter refuses bpf(2)" in result.stderr
    assert b"CAP_BPF" not in result.stderr
