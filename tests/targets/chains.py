"""Two short call chains alternate as fast as they can. With "mixed", through generators and C."""

import sys

from burn import rounds


def a3():
    return 1


def a2():
    return a3()


def a1():
    return a2()


def b3(x, y, z):
    return x


def b2(x, y=2):
    return b3(x, y, 3)


def b1(x):
    return b2(x)


def produce():
    while True:
        yield a1()


class Made:
    def __init__(self):
        self.value = b1(1)


def plain():
    for _ in range(20000):
        a1()
        b1(1)


def mixed():
    source = produce()
    for _ in zip(range(5000), source):
        next(source)
        Made()
        min((1,), key=b1)


main = globals()[sys.argv[1]]
for _ in rounds(float(sys.argv[2])):
    main()
