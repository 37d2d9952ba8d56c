"""Blocks in a function with variables of every kind, after printing what repr() says of them."""

import json
import sys


class Plain:
    pass


class Loud(str):
    def __repr__(self):
        raise AssertionError


def outer(free):
    def hold(number, captured, *rest, keyword=None, **options):
        ints = [0, -1, 255, 2**30, 2**63, -(10**40), 10**9]
        floats = (0.1, -0.0, 1e16, 1.5e-7, 123456789.125, 100.0, float("inf"), float("nan"))
        texts = ["", "it's", "a\\b\n\t\"'", "é", "привет", "\U0001f40d", "\x1b[2J", "\udc80"]
        raw = b"\0a'\xff"
        nested = {"a": [1, (2,)], 3: {4.5: None}, (): True, b"k": False}
        del nested[3]
        sets = [set(), {1, 2, 3}, frozenset(), frozenset({7})]
        sets[1].remove(2)
        plain = Plain()
        plain.first, plain.second = 1, "two"
        attributes = vars(plain)
        closure = lambda: (captured, free)  # noqa: E731
        unbound = 1
        del unbound
        long_text, long_list, huge, loud = "x" * 10**6, list(range(10**6)), 1 << 99999, Loud("a")
        cycle = []
        cycle.append(cycle)
        tell(locals())
        sys.stdin.read()

    hold(42, "cell", 1, 2, keyword=1.5, extra=[])


def tell(variables):
    unlike = {"long_text", "long_list", "huge", "loud", "cycle", "plain", "closure"}
    truth = {k: [id(v), None if k in unlike else repr(v)] for k, v in variables.items()}
    print(json.dumps(truth), flush=True)


outer("free")
