"""Made-up profiles for the tests of the HTML page."""

import base64
import gzip
import json
import re

from support.timeline import Timeline

SITE = "/venv/lib/python3.12/site-packages"

# 1000 samples. Row 2 holds, from the left, handle 50%, render 30% and walk 15%.
FOLDED = f"""\
main (app.py:3);handle (app.py:10);query ({SITE}/orm/query.py:7);send ({SITE}/orm/wire.py:9) 300
main (app.py:3);handle (app.py:10);deflate (libz.so.1) 120
main (app.py:3);handle (app.py:10);deflate (libz.so.1);clear_page_[k] 80
main (app.py:3);render (app.py:20);escape (app.py:31)_[j] 200
main (app.py:3);render (app.py:20);[wait sleep] 100
main (app.py:3);walk (app.py:40);walk (app.py:40);escape (app.py:30) 150
main (app.py:4) 50
"""
BEFORE = """\
m (a.py:1);slow (a.py:5) 3000
m (a.py:1);same (a.py:9) 5000
m (a.py:1);gone (a.py:7) 2000
"""
AFTER = """\
m (a.py:2);slow (a.py:8) 9900
m (a.py:2);same (a.py:12) 10100
"""

WEB = {"pid": 10, "tid": 10, "thread": "MainThread", "command": "web.py", "service": "shop"}
POOL = {**WEB, "tid": 11, "thread": "pool"}
MAILER = {"pid": 20, "tid": 20, "thread": "MainThread", "command": "mail.py", "service": "mail"}
PAYLOAD = re.compile(r'(?<=type="application/octet-stream">)[^<]*')


def add_pauses(timeline):
    timeline.pause("stall", "loop (/s/web.py:1);parse (/s/web.py:5)", 1000, 2000, **WEB)
    timeline.pause("gc", "loop (/s/web.py:1);load (/s/web.py:9);[gc]", 7000, 7200, **WEB)
    timeline.pause("gil", "work (/s/web.py:20)", 3000, 3500, **POOL)
    return timeline


def story():
    """Ten seconds and 2000 samples, in three threads."""
    timeline = Timeline(10_000, "web.py --port 80", "2003 samples taken; 3 lost to a full buffer")
    timeline.run("loop (/s/web.py:1);[task fetch];parse (/s/web.py:5)", 0, 4000, **WEB)
    timeline.run("loop (/s/web.py:1);[task store];load (/s/web.py:9)", 4000, 10_000, **WEB)
    timeline.wait("work (/s/web.py:20);[wait lock]", 0, 8000, **POOL)
    timeline.run("send (/s/mail.py:2)", 8000, 10_000, **MAILER)
    return bytes(add_pauses(timeline))


def read_payload(page):
    return json.loads(gzip.decompress(base64.b64decode(PAYLOAD.search(page.read_text())[0])))
