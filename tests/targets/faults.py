"""Takes page faults in known places, and prints how many the kernel charged to each."""

import gc
import json
import mmap
import os
import resource
import sys


def faults():
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def fresh_pages(count):
    pages = mmap.mmap(-1, count * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_NOHUGEPAGE)
    return pages


def load_orders(pages):
    for at in range(0, len(pages), mmap.PAGESIZE):
        pages[at] = 1


def load_prices(pages):
    for at in range(0, len(pages), mmap.PAGESIZE):
        pages[at] = 1


def count_rows(rows):
    total = 0
    for row in rows:  # only reads, but each reference is counted in the row
        total += len(row)
    return total


def measure(function, argument):
    before = faults()
    function(argument)
    return {function.__name__: faults() - before}


if sys.argv[1] == "two":
    truth = measure(load_orders, fresh_pages(30000))
    print(json.dumps({**truth, **measure(load_prices, fresh_pages(10000))}), file=sys.stderr)
elif sys.argv[1] == "fork":
    gc.disable()
    rows = [bytes(200) + str(number).encode() for number in range(200000)]
    if not os.fork():
        print(json.dumps(measure(count_rows, rows)), file=sys.stderr, flush=True)
        os._exit(0)
    os.wait()
