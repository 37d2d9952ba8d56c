"""A bookshop's nightly report, with three slow spots for a profiler to find.

    python3 examples/bookshop.py [SECONDS]

Without SECONDS it runs until it is interrupted.
"""

import difflib
import json
import math
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime

WORDS = ("amber", "harbour", "winter", "garden", "letters", "silent", "river", "atlas", "crown")


@dataclass
class Order:
    customer: str
    title: str
    day: date
    cents: int


def invent_log(titles: list[str], lines: int) -> list[str]:
    def typed(title: str) -> str:
        return title.replace("er", "re", 1) if random.random() < 0.01 else title

    return [
        json.dumps(
            {
                "customer": f"customer-{random.randrange(lines):05}",
                "title": typed(random.choice(titles)),
                "time": f"2024-03-{random.randint(1, 28):02} 12:{random.randrange(60):02}",
                "cents": random.randrange(500, 4000),
            }
        )
        for _ in range(lines)
    ]


class Catalogue:
    def __init__(self, titles: list[str]) -> None:
        self.titles = titles

    def correct(self, title: str) -> str:
        if title in self.titles:
            return title
        # Slow: the same few typing mistakes are looked up again every time.
        return difflib.get_close_matches(title, self.titles, n=1)[0]


def read_orders(log: list[str], catalogue: Catalogue) -> Iterator[Order]:
    for line in log:
        entry = json.loads(line)
        # Slow: datetime.fromisoformat() reads this too.
        day = datetime.strptime(entry["time"], "%Y-%m-%d %H:%M").date()
        yield Order(entry["customer"], catalogue.correct(entry["title"]), day, entry["cents"])


def unique_customers(orders: list[Order]) -> list[str]:
    seen: list[str] = []
    for order in orders:
        if order.customer not in seen:  # Slowest: a set would not be searched from end to end.
            seen.append(order.customer)
    return seen


def takings_by_day(orders: list[Order]) -> dict[str, int]:
    takings: Counter[str] = Counter()
    for order in orders:
        takings[order.day.isoformat()] += order.cents
    return dict(takings)


def nightly_report(log: list[str], catalogue: Catalogue) -> str:
    orders = list(read_orders(log, catalogue))
    report = {"customers": len(unique_customers(orders)), "takings": takings_by_day(orders)}
    return json.dumps(report, indent=2)


def main() -> None:
    end = time.monotonic() + (float(sys.argv[1]) if sys.argv[1:] else math.inf)
    titles = [f"the {first} {second}" for first in WORDS for second in WORDS]
    log, catalogue = invent_log(titles, 5000), Catalogue(titles)
    while time.monotonic() < end:
        nightly_report(log, catalogue)


if __name__ == "__main__":
    main()
