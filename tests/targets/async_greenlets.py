"""Parks as many greenlets as the argument says, and burns CPU in one more."""

import sys

import greenlet

if sys.argv[2:]:
    greenlet.__version__ = sys.argv[2]

main = greenlet.getcurrent()


def park():
    main.switch()


def through_c():
    sorted([0], key=lambda _: park())


def burn():
    print("ready", flush=True)
    while True:
        pass


def worker():
    burn()


def schedule():
    parked = [greenlet.greenlet(through_c) for _ in range(int(sys.argv[1]))]
    parked[0].name = "eldest"
    for one in parked:
        one.switch()
    finished = greenlet.greenlet(int)
    finished.switch()
    greenlet.greenlet(worker).switch()


schedule()
