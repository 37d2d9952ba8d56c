"""Times the agent's overview of a week of twenty services, against reading the week's windows."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support.browser import Viewer, chromium
from support.pprof import SECOND
from support.stores import MINUTE, Week, count_summaries, serve_store
from support.targets import Processes, wait_until

REPEATS = 5


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, Processes() as processes:
        store = Week(time.time_ns() // MINUTE * MINUTE, 10 * SECOND).write(Path(directory))
        windows = len(list(store.glob("*.pb.gz")))
        agent = serve_store(processes, store)
        oldest = min(store.glob("*.pb.gz")).name.removesuffix(".pb.gz")
        first_hour = store / "summaries" / str(int(oldest.split("-")[0]) // SECOND // 3600 * 3600)
        wait_until(first_hour.exists, "the oldest hour's summaries", 600)
        wait_until(lambda: count_summaries(store) == windows, "the rest")
        summarising = cpu_seconds(agent.process.pid)

        with chromium() as browser:
            viewer, opens = Viewer(browser.new_page()), []
            for _ in range(REPEATS):
                start = time.monotonic()
                viewer.open(agent.url)
                opens.append(time.monotonic() - start)
        page = (cpu_seconds(agent.process.pid) - summarising) / REPEATS
        size = sum(path.stat().st_size for path in store.glob("summaries/*"))

    print(f"{windows:,} windows, whose summaries take {size / 1e6:.0f} MB")
    print(f"reading every window, to make them   {summarising:6.2f} s of CPU")
    print(f"a page with the overview             {page:6.2f} s of CPU, {page / summarising:.1%}")
    print(f"until Chromium shows it              {statistics.median(opens):6.2f} s")


if __name__ == "__main__":
    main()
