"""How large the HTML page is, and how fast it opens and zooms. Needs root, to record."""

import argparse
import http.client
import itertools
import random
import socket
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support.browser import ROW, Viewer, chromium
from support.paths import PYBPF, TARGETS
from support.pybpf import pybpf
from support.pythons import Python
from support.targets import Processes

STACKS = 100_000
REPEATS = 5
REQUIREMENTS = "flask==3.1.2", "sqlalchemy==2.0.44", "gunicorn==23.0.0"
PAGES = "/", "/books/7", "/search?q=volume+42", "/books/99", "/missing"

# A task that is posted from an animation frame runs once that frame has been painted.
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
NOTE_OPENING = f"""new MutationObserver((_, observer) => {{
    if (document.body?.ariaBusy !== "false") return;
    observer.disconnect();
    window.opened = {PAINTED}.then(() => performance.now());
}}).observe(document, {{ attributes: true, subtree: true }})"""
TIME_CLICK = f"""async (canvas, y) => {{
    const {{ left, top }} = canvas.getBoundingClientRect();
    await {PAINTED};
    const start = performance.now();
    canvas.dispatchEvent(new MouseEvent("click", {{ clientX: left + 2, clientY: top + y }}));
    await {PAINTED};
    return performance.now() - start;
}}"""


def random_stacks() -> str:
    """Each branches off an earlier one, among 5,000 functions. They average 28 frames."""
    dice = random.Random(0)
    frames = [f"function_{i} (package_{i % 40}/module_{i % 300}.py:{i})" for i in range(1, 5001)]
    stacks = [tuple(frames[:20])]
    seen = set(stacks)
    while len(stacks) < STACKS:
        parent = dice.choice(stacks)
        stack = (
            *parent[: dice.randint(len(parent) * 2 // 3, len(parent))],
            *dice.sample(frames, 5),
        )
        if stack not in seen:
            seen.add(stack)
            stacks.append(stack)
    return "".join(f"{';'.join(stack)} {dice.randint(1, 9)}\n" for stack in stacks)


def record_web_application(output: Path, seconds: int, *options: str) -> None:
    """Two gunicorn workers of two threads each, kept busy by one client."""
    python = Python("3.13")
    environment = python.environment_with(*REQUIREMENTS)
    with (
        tempfile.TemporaryDirectory() as directory,
        socket.create_server(("127.0.0.1", 0)) as listener,
        Processes() as processes,
    ):
        # The page knows a library by the name of its directory.
        packages = Path(directory, "site-packages")
        packages.symlink_to(environment["PYTHONPATH"])
        server = processes.start(
            *(python, "-m", "gunicorn", "--preload", "--workers=2", "--threads=2"),
            *("--log-level=warning", f"--bind=fd://{listener.fileno()}", f"--chdir={TARGETS}"),
            f"bookshop:stock('sqlite:///{directory}/books.db')",
            env={**environment, "PYTHONPATH": str(packages)},
            pass_fds=[listener.fileno()],
        )

        def fetch(page: str) -> None:
            client = http.client.HTTPConnection("127.0.0.1", listener.getsockname()[1], timeout=60)
            client.request("GET", page)
            assert client.getresponse().status == (404 if page == "/missing" else 200)
            client.close()

        fetch("/")
        recorder = processes.start(
            PYBPF, "record", "-p", server.pid, "-d", seconds, "-o", output, *options
        )
        for page in itertools.takewhile(lambda _: recorder.poll() is None, itertools.cycle(PAGES)):
            fetch(page)
        assert recorder.returncode == 0


def time_page(viewer: Viewer, page: Path) -> tuple[float, float]:
    """Milliseconds to open it, and for the slowest of several zooms, each until painted."""
    viewer.open(page.as_uri())
    opened = viewer.page.evaluate("window.opened")
    canvas = viewer.page.locator("#flame-canvas")
    zooms = []
    for depth in 1, 14, 18, 0:
        address = viewer.page.url
        viewer.page.evaluate("document.getElementById('flame').scrollTop = 0")
        zooms.append(canvas.evaluate(TIME_CLICK, (depth + 0.5) * ROW))
        assert viewer.page.url != address, "the click did not zoom"
    assert not viewer.problems, viewer.problems
    return opened, max(zooms)


def main(seconds: int = 60) -> None:
    with tempfile.TemporaryDirectory() as directory:
        pages = {f"{STACKS:,} distinct stacks": Path(directory, "random.html")}
        pybpf("report", "-o", *pages.values(), "-", input=random_stacks())
        if seconds:
            web = pages[f"{seconds} s of a web application"] = Path(directory, "web.html")
            record_web_application(web, seconds)

        print(f"{'HTML page':32}{'size':>10}{'opens in':>10}{'zooms in':>10}")
        with chromium() as browser:
            viewer = Viewer(browser.new_page(viewport={"width": 1600, "height": 900}))
            viewer.page.add_init_script(NOTE_OPENING)
            for name, page in pages.items():
                runs = [time_page(viewer, page) for _ in range(REPEATS)]
                opens, zooms = map(statistics.median, zip(*runs, strict=True))
                print(
                    f"{name:32}{page.stat().st_size / 1000:7.0f} kB{opens:7.0f} ms{zooms:7.0f} ms"
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="to record for; 0 needs no root")
    main(parser.parse_args().seconds)
