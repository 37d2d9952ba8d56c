"""What the agent sends to, all on loopback: a scripted receiver, a proxy, and the real programs."""

import contextlib
import ctypes
import fcntl
import gzip
import json
import select
import shutil
import socket
import ssl
import struct
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import ThreadingUDPServer

import yaml
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceRequest,
)

from support.agent import Window, fields_of
from support.cache import cached
from support.ground.backends import accepts
from support.guest import Apt
from support.targets import wait_until

# OpenTelemetry's semantic conventions, and the store's label for each.
LABELS = {
    "service.name": "service",
    "service.version": "version",
    "host.name": "host",
    "process.pid": "pid",
    "process.command": "command",
    "process.executable.path": "executable",
    "process.runtime.name": "runtime",
    "process.runtime.version": "runtime_version",
    "container.id": "container",
    "systemd.unit": "unit",
    "k8s.pod.name": "pod",
    "k8s.pod.uid": "pod_uid",
    "k8s.namespace.name": "namespace",
    "thread.id": "tid",
    "thread.name": "thread",
    "python.request.name": "request",
    "python.thread.idle": "thread_idle",
}


def assert_named_rightly(profile, text):
    """Parca and Pyroscope refuse it otherwise, or Pyroscope files it under a wrong name."""
    kind = text[profile.sample_type.type_strindex]
    period_type = text[profile.period_type.type_strindex], text[profile.period_type.unit_strindex]
    assert profile.samples
    assert period_type == ("cpu" if kind == "samples" else kind, "nanoseconds")
    assert (profile.period == 0) == (kind == "off_cpu")


def otlp_window(request, kind="samples"):
    """The profiles of one type in an export request, in the terms of the store."""
    tables = request.dictionary
    text = tables.string_table

    def label(key, value):
        assert key not in LABELS.values(), f"{key} has a conventional name"
        form = value.WhichOneof("value")
        value = getattr(value, form)
        return LABELS.get(key, key), text[value] if form == "string_value_strindex" else value

    def frame(location):
        [line] = location.lines
        function = tables.function_table[line.function_index]
        return text[function.name_strindex], text[function.filename_strindex], line.line

    samples, spans, period = Counter(), set(), 0
    for group in request.resource_profiles:
        shared = {
            label(pair.key or text[pair.key_strindex], pair.value)
            for pair in group.resource.attributes
        }
        for profile in (p for scope in group.scope_profiles for p in scope.profiles):
            assert_named_rightly(profile, text)
            spans.add((profile.time_unix_nano, profile.duration_nano))
            if text[profile.sample_type.type_strindex] != kind:
                continue
            period = profile.period
            for sample in profile.samples:
                indices = tables.stack_table[sample.stack_index].location_indices
                pairs = (tables.attribute_table[at] for at in sample.attribute_indices)
                own = {label(text[pair.key_strindex], pair.value) for pair in pairs}
                if sample.link_index:
                    link = tables.link_table[sample.link_index]
                    own |= {("trace_id", link.trace_id.hex()), ("span_id", link.span_id.hex())}
                stack = tuple(frame(tables.location_table[at]) for at in indices)
                samples[stack, frozenset(shared | own)] += sum(sample.values)
    [span] = spans
    return Window(*span, period, samples)


@dataclass
class Request:
    time: float
    path: str
    headers: object
    body: bytes
    accepted: bool = False

    @property
    def otlp(self):
        zipped = self.headers["Content-Encoding"] == "gzip"
        body = gzip.decompress(self.body) if zipped else self.body
        return ExportProfilesServiceRequest.FromString(body)


def response(status, body=b"", **headers):
    lines = [f"HTTP/1.1 {status} Whatever", f"Content-Length: {len(body)}"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


OK = response(200, Content_Type="application/x-protobuf")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        self.server.connections += 1
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(time.monotonic(), self.path, self.headers, body)
        script = self.server.script
        answer = script.pop(0) if script else self.server.answer
        answer = answer(request) if callable(answer) else answer
        request.accepted = answer == OK
        self.server.requests.append(request)
        self.wfile.write(answer)
        self.close_connection = not request.accepted

    def do_CONNECT(self):
        """Whatever is asked for, the tunnel leads to the server's `upstream`."""
        self.server.requests.append(Request(time.monotonic(), self.path, self.headers, b""))
        self.close_connection = True
        if self.server.script:
            self.wfile.write(self.server.script.pop(0))
            return
        with socket.create_connection(self.server.upstream.server_address) as far:
            self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


class Receiver(ThreadingHTTPServer):
    """Gives each of `script` once, and then `answer`: bytes, or a function of the request."""

    def __init__(self, *script, answer=OK, tls=None, port=0, upstream=None):
        super().__init__(("127.0.0.1", port), Handler)
        self.script, self.answer, self.tls, self.upstream = list(script), answer, tls, upstream
        self.requests, self.connections = [], 0
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client that hangs up, or refuses the certificate, is what some tests are about."""

    def windows(self, kind="samples"):
        return [otlp_window(request.otlp, kind) for request in self.requests if request.accepted]


class Pyroscope(Receiver):
    """Keeps the default rules of /ingest. Its back end fails once it has `down_after` profiles."""

    def __init__(self):
        self.pushed, self.series, self.down_after = [], set(), None
        super().__init__(answer=self.ingest)

    @staticmethod
    def refusal(status, message):
        body = json.dumps(
            {"code": "unknown", "message": f"pushing IngestInput-pprof failed {message}"}
        )
        return response(status, body.encode(), Content_Type="application/json")

    def ingest(self, request):
        plain, window = gzip.decompress(request.body), Window.from_pprof(request.body)
        series = self.series | {
            frozenset(label for label in labels if label[0] not in ("trace_id", "span_id"))
            for _, labels in window.samples
        }
        if len(plain) > 2 << 20:
            return self.refusal(429, "resource_exhausted: push rate limit (4.0 MiB) exceeded")
        for broken, message in [
            (window.start < time.time_ns() - 3600e9, "profile is outside of ingestion window"),
            (len(fields_of(plain)[2]) > 16_000, "the profile exceeds the samples count limit"),
            (max(map(len, series)) + 4 > 30, "profile series has too many label names"),
            (len(series) > 5000, "Maximum active series limit exceeded"),
        ]:
            if broken:
                return self.refusal(422, f"invalid_argument: {message}")
        if len(self.pushed) == self.down_after:
            return self.refusal(422, "unavailable: at least 1 live replicas required")
        counts, window.samples = window.samples, Counter()
        for (stack, labels), count in counts.items():
            window.samples[stack[-1000:], labels] += count
        self.series = series
        self.pushed.append(window)
        return OK


@contextlib.contextmanager
def closed_port():
    """A port of our own on which nothing listens."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def own_network():
    """An executor whose thread, with its sockets and children, has only a loopback of its own."""

    def enter():
        clone_newnet, siocsifflags, iff_up = 0x40000000, 0x8914, 1
        assert ctypes.CDLL(None).unshare(clone_newnet) == 0
        with socket.socket() as handle:
            fcntl.ioctl(handle, siocsifflags, struct.pack("16sH22x", b"lo", iff_up))

    return ThreadPoolExecutor(1, initializer=enter)


class NameServer(ThreadingUDPServer):
    """Says that every name is 127.0.0.1, or says nothing. It takes port 53: see own_network()."""

    def __init__(self, address, silent=False):
        super().__init__((address, 53), None)
        self.silent, self.queries = silent, 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client):
        query, channel = request
        question = query[12 : query.index(0, 12) + 5]
        for_ipv4 = question[-4:-2] == b"\0\1"
        head = query[:2] + struct.pack(">5H", 0x8180, 1, for_ipv4, 0, 0)
        record = struct.pack(">3HIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 1)
        self.queries += 1
        if not self.silent:
            channel.sendto(head + question + record * for_ipv4, client)


def certificate(directory, name, covers):
    """A self-signed one, and its key."""
    paths = directory / f"{name}.crt", directory / f"{name}.key"
    command = "openssl req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName={covers}"]
    files = ["-out", paths[0], "-keyout", paths[1]]
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    return paths


def tls_server(own, client=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*own)
    if client:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(client[0])
    return context


def prometheus_programs():
    """Debian's package is unpacked, not installed, so that no service starts."""

    arch = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()

    def unpack(directory):
        with tempfile.TemporaryDirectory() as state:
            Apt(Path(state), ["bookworm"], arch).unpack("prometheus", directory)

    return cached("prometheus", unpack) / "usr/bin"


def collector_program():
    """The first build takes minutes, and Go 1.21 or later."""

    def build(directory):
        shutil.copytree(Path(__file__).with_name("collector"), directory, dirs_exist_ok=True)
        for step in (["mod", "tidy"], ["build", "-o", "collector", "."]):
            subprocess.run(["nice", "go", *step], cwd=directory, check=True)

    return cached("collector-0.165.0", build) / "collector"


class Collector:
    """OpenTelemetry's own, which decodes what it gets and encodes it again into a file."""

    def __init__(self, processes, directory):
        program, self.exported = collector_program(), directory / "exported"
        with closed_port() as port:
            settings = {
                "receivers": {"otlp": {"protocols": {"http": {"endpoint": f"127.0.0.1:{port}"}}}},
                "exporters": {"file": {"path": str(self.exported), "format": "proto"}},
                "service": {
                    "telemetry": {"metrics": {"level": "none"}, "logs": {"level": "warn"}},
                    "pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["file"]}},
                },
            }
            (config := directory / "collector.yaml").write_text(yaml.safe_dump(settings))
            gate = "--feature-gates=+service.profilesSupport"
            self.process = processes.start(program, "--config", config, gate)
            wait_until(lambda: accepts(port), "the collector", 60)
        self.url = f"http://127.0.0.1:{port}"

    def stop(self):
        """Returns the windows that it has exported."""
        self.process.terminate()
        assert self.process.wait(20) == 0
        data, windows = self.exported.read_bytes(), []
        while data:
            [size] = struct.unpack(">I", data[:4])
            windows.append(otlp_window(ExportProfilesServiceRequest.FromString(data[4 : 4 + size])))
            data = data[4 + size :]
        return windows
