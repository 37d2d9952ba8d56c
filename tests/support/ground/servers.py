"""The servers and job queues that run the shop."""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.ground.backends import start_listening
from support.ground.client import Client
from support.ground.packages import APPLICATIONS, environment_of
from support.targets import Processes, wait_until

FAULTS = (
    *("slow_query", "row_lock", "slow_http", "slow_regex", "held_lock", "exhausted_pool"),
    *("full_collection", "burn_cpu", "plain_sleep", "n_plus_one"),
)
LOOP_FAULTS = (*FAULTS, "blocking_sleep", "child_tasks", "to_thread", "in_executor")


@dataclass(frozen=True)
class Kind:
    arguments: str  # the interpreter's
    order_route: str | None = None
    faults: tuple = FAULTS
    workers: int = 2
    pythons: tuple = ("debian", "3.9", "3.13", "3.15")
    job_module: str | None = None


def gunicorn(worker_class):
    return Kind(
        f"-m gunicorn --worker-class {worker_class} --workers {{workers}} --bind fd://{{fd}} "
        "--log-level warning django_app:application",
        "/orders/<int:id>",
        (*FAULTS, "blocking_sleep"),
    )


def uvicorn(loop):
    return Kind(
        f"-m uvicorn --loop {loop} --workers {{workers}} --fd {{fd}} --log-level warning "
        "fastapi_app:app",
        "/orders/{id}",
        (*LOOP_FAULTS, "sync_endpoint"),
        workers=1,
    )


KINDS = {
    "gunicorn-gthread": gunicorn("gthread --threads 8"),
    "gunicorn-sync": gunicorn("sync"),
    "gunicorn-gevent": gunicorn("gevent"),
    "uwsgi": Kind(
        "--master --processes {workers} --threads 4 --http-socket fd://{fd} --need-app "
        "--disable-logging --module flask_app",
        "/orders/<int:id>",
        pythons=("debian", "3.9", "3.13"),
    ),
    "uvicorn": uvicorn("asyncio"),
    "uvicorn-uvloop": uvicorn("uvloop"),
    "aiohttp": Kind("aiohttp_app.py {fd}", "/orders/{id}", LOOP_FAULTS, workers=1),
    "tornado": Kind("tornado_app.py {fd}", "/orders/*", LOOP_FAULTS, workers=1),
    "celery": Kind(
        "-m celery --quiet --app celery_app worker --concurrency {workers} --without-mingle",
        job_module="celery_app",
    ),
    "rq": Kind("rq_app.py", workers=1, job_module="rq_app"),
}
SERVERS = tuple(KINDS)


def launcher(kind, python):
    if kind != "uwsgi":
        return [python]
    if python.name == "debian":
        return ["uwsgi", "--plugin", "python3", "--home", "/usr"]
    # Debian's uWSGI embeds Debian's Python. For the others it comes as an extension module.
    return [python, "-c", "import sys, pyuwsgi; pyuwsgi.run(sys.argv[1:])"]


class Server(Client):
    """One of SERVERS, warmed up and answering. `pid` is the root of its processes.

    A job queue answers too, through a process outside that tree which enqueues each request and
    waits for its result. aiohttp, Tornado and RQ have one worker only. `options` are added to the
    command line, `traced` turns on OpenTelemetry in Django and FastAPI, and `ballast` is a number
    of live objects that lengthen each full collection.
    """

    def __init__(self, backends, kind, python, workers=None, options=(), traced=False, ballast=0):
        self.backends, self.kind, self.python = backends, kind, python
        self.faults = KINDS[kind].faults
        self.processes = Processes()
        self.directory = Path(
            self.processes.enter_context(tempfile.TemporaryDirectory(prefix="ground-"))
        )
        settings = {
            "GROUND_DIRECTORY": str(self.directory),
            "GROUND_TRACED": str(int(traced)),
            "GROUND_BALLAST": str(ballast),
            # gunicorn keeps a control socket there.
            "XDG_RUNTIME_DIR": str(self.directory),
        }
        try:
            environment = environment_of(python) | backends.environment | settings
            self.start(workers or KINDS[kind].workers, options, environment)
        except BaseException:
            self.close()
            raise

    def start(self, workers, options, environment):
        kind = KINDS[self.kind]
        arguments = kind.arguments.replace("{workers}", str(workers)).split()
        command = [*launcher(self.kind, self.python), *arguments, *options]
        popen = {"env": environment, "cwd": APPLICATIONS, "stdout": None}
        if kind.job_module:
            root = self.processes.start(*command, **popen)
            command = [self.python, "helpers.py", "{fd}", kind.job_module]
            _, port = start_listening(self.processes, command, **popen)
        else:
            root, port = start_listening(self.processes, command, **popen)
        super().__init__(port, kind.order_route)
        self.pid = root.pid

        def all_announced():
            assert root.poll() is None, f"{self.kind} ended with status {root.returncode}"
            return len(self.workers) == workers

        wait_until(all_announced, f"the workers of {self.kind}", timeout=120)
        # The first request in each thread imports modules and connects to the database.
        self.load(8 if self.kind == "rq" else 48 * workers, clients=8, paths=["/orders/1"])

    @property
    def workers(self):
        """The live processes that take requests. RQ's forks a child for each job."""
        pids = sorted(int(file.stem) for file in self.directory.glob("*.worker"))
        return [pid for pid in pids if os.path.exists(f"/proc/{pid}")]

    def spans(self):
        """The spans that OpenTelemetry has written, which it does five times a second.

        Each has name, kind, trace_id, span_id, start_unix_ns, end_unix_ns and pid.
        """
        texts = (file.read_text() for file in self.directory.glob("*.spans"))
        return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]

    def close(self):
        self.processes.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
