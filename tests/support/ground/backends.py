"""What the shop depends on: PostgreSQL, Redis and a slow HTTP service, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from support.ground.packages import APPLICATIONS
from support.targets import Processes, wait_until

POSTGRESQL = Path("/usr/lib/postgresql/15/bin")
# PostgreSQL refuses to run as root.
UNPRIVILEGED = {"user": "nobody", "group": "nogroup", "cwd": "/"} if os.getuid() == 0 else {}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start_listening(processes, command, **popen):
    """Starts a command that inherits a listening socket as "{fd}". Returns it, and the port."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        # Connections inherit this. Not every server sets it on a socket that it did not make.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        fd = listener.fileno()
        words = [
            word.replace("{fd}", str(fd)) if isinstance(word, str) else word for word in command
        ]
        return processes.start(*words, pass_fds=[fd], **popen), listener.getsockname()[1]


class Backends(Processes):
    """`database`, `redis` and `upstream` are addresses, as "127.0.0.1:PORT"."""

    def __init__(self):
        super().__init__()
        try:
            ports = {
                "DATABASE": self.start_postgresql(),
                "REDIS": self.start_redis(),
                "UPSTREAM": self.start_upstream(),
            }
        except BaseException:
            self.close()
            raise
        self.database, self.redis, self.upstream = (f"127.0.0.1:{port}" for port in ports.values())
        self.environment = {f"GROUND_{name}_PORT": str(port) for name, port in ports.items()}

    def start_postgresql(self):
        data = self.enter_context(tempfile.TemporaryDirectory(prefix="ground-postgresql-"))
        if UNPRIVILEGED:
            shutil.chown(data, UNPRIVILEGED["user"])
        initdb = [POSTGRESQL / "initdb", "--no-sync", "--no-locale", "--encoding=UTF8"]
        initdb += ["--auth=trust", "--username=shop", data]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **UNPRIVILEGED)
        port = free_port()
        server = self.start(
            *(POSTGRESQL / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"),
            *("--max_connections=400", "--max_prepared_transactions=1", "--autovacuum=off"),
            "--log_min_messages=panic",
            **UNPRIVILEGED,
        )
        # SIGKILL would leave its shared memory behind.
        self.callback(server.wait)
        self.callback(server.send_signal, signal.SIGQUIT)
        address = ["-q", "-h", "127.0.0.1", "-p", str(port), "-U", "shop", "-d", "postgres"]
        wait_until(lambda: not subprocess.call([POSTGRESQL / "pg_isready", *address]), "PostgreSQL")
        schema = ["-X", "-v", "ON_ERROR_STOP=1", "-f", APPLICATIONS / "schema.sql"]
        subprocess.run([POSTGRESQL / "psql", *address, *schema], check=True)
        return port

    def start_redis(self):
        """redis-tools has the server under another name, and unlike redis-server no service."""
        port = free_port()
        self.start(
            *("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""),
            executable="redis-check-rdb",
            stdout=subprocess.DEVNULL,
        )
        wait_until(lambda: accepts(port), "Redis")
        return port

    def start_upstream(self):
        command = [sys.executable, "-B", APPLICATIONS / "helpers.py", "{fd}", "upstream"]
        return start_listening(self, command)[1]
