"""Makes the seeds of one fuzzer: seeds.py NAME DIRECTORY, where the fuzzers are built.

Each seed starts with the key of its parser, which fuzz_NAME.c lists.
"""

import gzip
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

from fuzz import seed_files
from support.paths import TARGETS
from support.pythons import CPYTHONS, Python

GREENLETS = {"3.10": "3.0.3", "3.13": "3.1.1"}  # one of each layout
JIT_SCENARIOS = {"compiled": "w", "bridged": "sw", "fallen_back": "sw"}


def capture(fuzzer, python, scenario, prefix, environment):
    script = "pypy_specimen.py" if scenario in JIT_SCENARIOS else "specimen.py"
    environment = {**environment, "PYTHONHASHSEED": "0", "PYTHON_JIT": "1"}
    command = [python, "-S", "-B", TARGETS / script, scenario]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, bufsize=0) as target:
        try:
            if not (addresses := target.stdout.read(64)):
                sys.exit(f"{script} {scenario} failed on {python.name}")
            command = [fuzzer, "--capture", str(target.pid), prefix]
            subprocess.run(command, input=addresses, check=True)
        finally:
            target.kill()


def scenarios_of(name):
    """The keys of the readings to take of each scenario."""
    if name == "pypy3.9":
        return {"values": "sp", **JIT_SCENARIOS}
    scenarios = {"values": "slnpg"}
    if name in ("3.10", "3.12", "3.14t"):
        scenarios["deep"] = "s"
    if name not in ("3.8", "3.9", "3.10"):
        scenarios["await,gather,group,iterate,wait,shared"] = "a"
        scenarios["await,shared"] = "t"
    if name in GREENLETS:
        scenarios["greenlets"] = "e"
    return scenarios


def memory(build):
    """A reading that finds nothing writes no seed, so one that has lost its way fails here."""
    scratch = build / "captured"
    for name in (*CPYTHONS[1:], "pypy3.9"):
        python = Python(name)
        for scenario, keys in scenarios_of(name).items():
            environment = os.environ
            if scenario == "greenlets":
                environment = python.environment_with(f"greenlet=={GREENLETS[name]}")
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            capture(build / "fuzz_memory", python, scenario, f"{scratch}/", environment)
            yield from ((scratch / key).read_bytes() for key in keys)


def elf(build):
    for library in seed_files.libraries(build / "libraries"):
        yield from (key + library for key in (b"u", b"s", b"l"))
    for interpreter in seed_files.interpreters(build / "libraries"):
        yield b"r" + interpreter
    yield b"y" + seed_files.pypy(build / "libraries")
    yield b"a" + struct.pack("<13Q", 200, 136, 80, 92, 93, 128, 160, 9000, 800, 900, 800, 808, 824)


def code(build):
    table = "c = __import__('os').walk.__code__; t = getattr(c, 'co_linetable', None)\n"
    for minor in (9, 10, 14):
        text = Python(f"3.{minor}").output(table + "print((t or c.co_lnotab).hex())")
        yield b"l" + struct.pack("<BI", minor, 10) + bytes.fromhex(text)
    yield from (b"y" + bytes([positions, 1, 0, 0, 0, 2, 1, 144, 1, 113, 0]) for positions in (0, 1))
    yield b"s\1" + "é\n".encode("latin-1")
    yield b"s\2" + "日\u202e\udc80".encode("utf-16-le", "surrogatepass")
    yield b"s\4" + "🐍".encode("utf-32-le")
    for instructions in (
        "41 0e10 8602 43 0d06 0a 50 0c0708 41 0b c6",  # a frame pointer
        "46 0e18 4a 0f0b 7708 8000 3f1a 3b2a 3324 22",  # the PLT
        "44 0c0a00 49 10060276 00 44 0f03767806",  # a realigned stack
        "0f0577080623 08 0710",  # sp in memory, and the outermost frame
    ):
        yield b"c" + bytes.fromhex("0001 01 78 10 00 05 0c0708 9001" + instructions)
    yield b"m" + bytes.fromhex("f30f1efa 55 4889e5 53 4883ec20 0f8400f0ffff 4883c420 5b 5d c3")
    yield b"m" + bytes.fromhex("4881ec00010000 48891c24 48896c2408 4889e3 4881e400f0ffff c3")
    yield b"a" + bytes.fromhex("fd7bbea9 fd030091 ff8300d1 400000b4 ff830091 fd7bc2a8 c0035fd6")
    for symbol in (
        "_ZNSt6vectorIiSaIiEE9push_backERKi.cold",
        "_ZN4core3fmt5write17h0123456789abcdefE",
        "_RNvNtCs1234_4demo5inner4work",
        "__pyx_pw_3pkg_4fast_6Matrix_3dot",
        "__pyx_fuse_0__pyx_f_4fast_sum@@V1",
    ):
        yield f"dfast.cpython-314.so\n{symbol}".encode()
    yield b"p\x14" + b"7f001000 20 py::work:/a.py\n7f001010 40 Lazy \x1b\n0x10 0x8 jit\n20 4 un"


def stacks(build):
    def on_stack(word):
        return bytes([16, word])

    def in_code(region, row):
        return bytes([128 + region, row + 1])

    # Row N has rule N, with a frame of two words.
    rows = b"".join(struct.pack("<4b", rule, 4, -4, -2) for rule in range(16))
    regions = bytes([0, 0, 0, 1, 2, 4, 8, 16])
    trampolines = bytes.fromhex("4883ec08ffd14883c408c3 554889e5ffd15dc3 48c7c00f0000000f05")
    calls = [(0, 2), (1, 3), (3, 5), (3, 16), (5, 0), (0, 2), (2, 7), (6, 0), (0, 8), (0, 1)]
    for first in range(len(calls)):
        stack = b"".join(on_stack(2 * n + 2) + in_code(*to) for n, to in enumerate(calls[first:]))
        registers = in_code(0, first) + 3 * on_stack(0) + in_code(0, 2)
        entries = on_stack(4) + on_stack(12) + bytes(4)
        yield b"u\0" + registers + entries + regions + rows + trampolines.ljust(32) + stack
    yield b"m\0" + bytes.fromhex("00 10 00 20 80 81 82 97 80 89 82 a7 80")
    yield b"m\0" + bytes.fromhex("00 00 03 80 82 81 82 86")
    yield b"m\4" + bytes.fromhex("00 00 11 00 80 82 81 82 81 97 82 80")
    for spans in (
        "010000ff 02010a28",  # a loop, whose inlined function calls machine code
        "010000ff 020100ff 03020040 03030020 04041018",  # a bridge that repeats a call
        "010000ff 020100ff 030200ff 02030040 03040020",  # one that branches off such a bridge
    ):
        yield from (b"y" + bytes.fromhex(f"10f01e07 {options:02x}" + spans) for options in (2, 5))
    for count in (4, 70):
        ring = b"".join(bytes([task, task + 1]) for task in range(count))
        yield b"t" + bytes([count - 1, *range(count)]) + ring + b"\2\0"


def heap(build):
    """Each changes a word of each object, to a number or to the address of another object."""
    for release in range(10):
        for kind in (0, 2):
            edits = (bytes([n, 4 + (n + release) % 8, kind, (7 * n) % 64]) for n in range(64))
            yield b"w" + bytes([release]) + b"".join(edits)
    yield b"a" + struct.pack("<10Q", 1, 49, 0, 0, 1 << 32, 16352 << 32 | 64, 0, 33, 0, 0)


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def message(*fields):
    return b"".join(
        varint(field << 3) + varint(value)
        if isinstance(value, int)
        else varint(field << 3 | 2) + varint(len(value)) + value
        for field, value in fields
    )


def pprof(own):
    """One of pybpf's own, with a timeline and an event, or another producer's."""
    strings = [""]

    def text(string):
        if string not in strings:
            strings.append(string)
        return strings.index(string)

    def label(key, value):
        held = (3, value) if isinstance(value, int) else (2, text(value))
        return 3, message((1, text(key)), held)

    def kind(name, unit):
        return message((1, text(name)), (2, text(unit)))

    start = 1740798300 * 10**9
    whose = [label("pid", 7), label("tid", 8), label("thread", "main"), label("interpreter", 1)]
    ticks = [label("pybpf.time", start + 5), label("pybpf.count", 2)]
    event = [label("pybpf.event", "gc"), label("pybpf.duration", 9), ticks[0]]
    fields = [
        (1, kind("samples", "count")),
        (1, kind("cpu", "nanoseconds")),
        (2, message((1, b"\1\2\3"), (2, b"\2\x14"), *whose, *ticks)),
        (2, message((1, 4), (1, 1), (2, 1), (2, 10))),
        (2, message((1, b"\1"), (2, b"\0\0"), *whose, *event)),
        *((9, start), (10, 10**9), (11, kind("cpu", "nanoseconds")), (12, 10), (14, text("cpu"))),
    ]
    for n, mapping in enumerate(("[python]", "/lib/libz.so_[j]", "[kernel.kallsyms]", "[marker]")):
        lines = [(4, message((1, n + 1), (2, 12))), (4, message((1, 1)))][: (1, 0, 2, 1)[n]]
        names = (2, text(f"A.f{n}")), (3, text("f")), (4, text("/srv/a.py"))
        fields += [
            (3, message((1, n + 1), (3, 4096), (4, 5), (5, text(mapping)), (6, text("ab12")))),
            (4, message((1, n + 1), (2, n + 1), (3, 64), *lines)),
            (5, message((1, n + 1), *names, (5, 10))),
        ]
    if own:
        fields += [(13, text(comment)) for comment in ("#pybpf 1", "Target: a", "Tally: b")]
    return message(*fields, *((6, string.encode()) for string in strings))


def profile(build):
    folded = [
        "[process 7];[thread é];main (a.py:1);f (x (y).py:2)_[j];g_[i];read_[k] 12\nmain;z 1.5\r\n",
        'process 1:"a b";thread (0x1): t;f (a.py:0) 3 4\n',
        "# austin: 3.7\n# mode: wall\n# duration: 90\nP1;T0:2;a.py:f:3;:GC:;:INVALID: 5,0,-1\n",
        "tid:34;a.py:f:1;<native>;<GC>;x.so:ns::g:0 2\n",
    ]
    for choice in (*range(8), 0xFA, 0xFE, 0xFF):
        yield b"f" + bytes([choice]) + folded[choice % 4].encode()
        yield b"p" + bytes([choice]) + pprof(own=choice < 8)
    for content in (folded[0].encode("utf-16"), folded[0].encode("utf-16-be"), pprof(False)):
        yield b"a\1" + content
    yield b"a\0" + gzip.compress(b"a;b 1\n", mtime=0) * 2


def agent(build):
    config = (
        "# pybpf\n[agent]\nrate = 99\ninterval = 1.5m ; note\nhost = 'é'\ndir = store\n"
        'max_size = 2 GiB\notlp = "http://localhost/#x"\notlp-compression: none\r\n'
        "listen = [::1]:80\nno-auth = yes\nproxy =\n[labels]\n\u00a0team.name = a b\n"
    )
    yield from (b"c" + config.encode(codec) for codec in ("utf-8", "utf-8-sig", "utf-16"))
    yield b"qGET /?since=1h HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer x\r\n\r\n"
    yield from (b"t10m\nnow", b"t03:05\n03:07:09", b"t2025-03-01T03:05:07+01:00\n@1740798300")
    pod, container = "pod01234567_89ab_cdef_0123_456789abcdef", "0123abcd" * 8
    yield f"g/kubepods.slice/kubepods-{pod}.slice/cri-containerd-{container}.scope".encode()
    yield f"g/system.slice/a\\x2db.service/docker/{container}".encode()


def main(name, build):
    makers = {maker.__name__: maker for maker in (agent, code, elf, heap, memory, profile, stacks)}
    directory = Path(build, "seeds", name)
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    for number, seed in enumerate(makers[name](Path(build))):
        (directory / f"{number:03}{seed[:1].decode()}").write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
