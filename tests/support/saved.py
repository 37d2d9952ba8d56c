"""Running `pybpf report` on saved profiles."""

import json

from support.pybpf import Folded, pybpf

EVERY_KIND = """\
<module> (app.py:3);Cart.total (shop/cart.py:42);[gc] 7
<module> (app.py:3);Cart.total (shop/cart.py:43)_[j];price (shop/cart.py:9)_[i] 11
<module> (app.py:4);pack (shop/io.py);deflate (libz.so.1);0x1a2b (libz.so.1) 13
<module> (app.py:4);write (libc.so.6);do_syscall_64_[k];[wait futex] 5
[process 12];[thread Main Thread];[interpreter 2];main (app.py:9);[task fetch (1)];get (é.py:2) 3
[truncated];[unknown];operator()(int) const (lib (x86).so);stub_[j] 2
"""


def save(directory, name, content):
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def folded(*arguments, **run):
    return Folded.parse(pybpf("report", "-f", "folded", *arguments, **run).stdout)


def table(*arguments, **run):
    return json.loads(pybpf("report", "--json", *arguments, **run).stdout)


def refusal(*arguments, status=1, **run):
    """What a failing `report` says. It must say what to do too, and write nothing."""
    result = pybpf("report", *arguments, status=status, **run)
    assert not result.stdout
    assert len(result.stderr.splitlines()) >= 2
    return result.stderr
