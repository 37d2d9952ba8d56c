"""What each worker of the proving ground is told by its test, and what it tells the test."""

import os
from pathlib import Path

DATABASE_PORT = int(os.environ["GROUND_DATABASE_PORT"])
DATABASE_URL = f"postgresql://shop@127.0.0.1:{DATABASE_PORT}/postgres"
REDIS_URL = f"redis://127.0.0.1:{os.environ['GROUND_REDIS_PORT']}"
UPSTREAM_PORT = int(os.environ["GROUND_UPSTREAM_PORT"])
DIRECTORY = Path(os.environ["GROUND_DIRECTORY"])
QUEUE = DIRECTORY.name
TRACED = os.environ["GROUND_TRACED"] == "1"

# These live objects make a full collection long.
BALLAST = [[] for _ in range(int(os.environ["GROUND_BALLAST"]))]


def announce():
    (DIRECTORY / f"{os.getpid()}.worker").touch()
