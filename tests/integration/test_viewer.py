"""The HTML page, driven in Chromium. Every test also fails on a console message or a request."""

import base64
import gzip
import json
import random
import re
from collections import Counter

import pytest
from playwright.sync_api import expect

from support.browser import LANE, Viewer, chromium
from support.pybpf import pybpf
from support.pythons import Python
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
SPIN = """\
import os, time
def spin():
    while time.process_time() < 0.3:
        sum(range(1000))
spin()
print(os.getpid())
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


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield Viewer(browser.new_page())


@pytest.fixture
def viewer(tab):
    tab.page.set_viewport_size({"width": 1280, "height": 720})
    tab.page.emulate_media(color_scheme="light")
    tab.problems.clear()
    yield tab
    assert tab.problems == []


@pytest.fixture
def write_page(tmp_path):
    def write(*inputs, command="report", options=()):
        paths = [tmp_path / f"input{i}" for i in range(len(inputs))]
        for path, content in zip(paths, inputs, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        pybpf(command, "-o", tmp_path / "page.html", *options, *paths)
        return tmp_path / "page.html"

    return write


@pytest.fixture
def show(viewer, write_page):
    return lambda *inputs, **how: viewer.open(write_page(*inputs, **how).as_uri())


def test_record_writes_the_page_by_default(viewer, tmp_path):
    (tmp_path / "spin.py").write_text(SPIN)
    result = pybpf("record", "--source", "--", Python("debian"), "spin.py", cwd=tmp_path)
    [page] = tmp_path.glob("*.html")
    viewer.open(page.as_uri())
    assert "spin.py" in viewer.text("#title")
    assert viewer.texts("#facts span")[0] == "CPU time at 499 Hz"
    assert result.stdout.strip() in viewer.text("#lane-names")
    viewer.page.click("[aria-label='Hottest functions'] .row")
    assert viewer.text("#details h2") == "spin"
    assert "while time.process_time() < 0.3:" in viewer.text(".source")


def test_generated_code_is_a_librarys_unless_it_is_the_program(show):
    viewer = show("main (app.py:1);__init__ (<string>:2) 1\n")
    assert viewer.texts("#legend button") == ["Application 0.0%", "Library 100.0%"]
    viewer = show("<module> (<string>:1);loads (json/__init__.py:2) 1\n")
    assert "Application" in viewer.hover(0.5, 1)


def test_zoom_by_mouse_and_back(show):
    viewer = show(FOLDED)
    assert viewer.hover(0.6, 2).startswith("render app.py:20 30.0% · 300 samples")
    assert viewer.hover(0.98, 2) is None
    viewer.click(0.6, 2)
    assert viewer.hover(0.65, 3).startswith("escape app.py:31 20.0%")
    assert viewer.hover(0.68, 3).startswith("[wait sleep] 10.0%")
    viewer.click(0.5, 0)
    assert viewer.hover(0.1, 2).startswith("handle")
    viewer.page.go_back()
    viewer.page.wait_for_selector("#unzoom")
    assert viewer.hover(0.2, 2).startswith("render")


def test_keyboard(show):
    viewer = show(FOLDED)
    assert viewer.press("ArrowDown", "ArrowDown") == "handle app.py:10 · 50.0% · 500 samples"
    assert viewer.press("ArrowRight", "ArrowRight", "ArrowRight").startswith("walk")
    assert viewer.press("ArrowLeft", "Enter").startswith("render")
    assert viewer.hover(0.1, 2).startswith("render")
    assert viewer.press("Backspace").startswith("main app.py:3")
    assert viewer.press("Escape").startswith("all")
    assert viewer.press("l", "ArrowDown") == "main app.py · 100.0% · 1,000 samples"
    assert viewer.press("ArrowUp").startswith("all")
    viewer.press("?")
    assert "Zoom in" in viewer.text("#help[open]")
    viewer.press("Escape")
    assert not viewer.page.is_visible("#help")


def test_search_counts_each_sample_once(show):
    viewer = show(FOLDED)
    for query, matched in {
        "WALK": "15.0% matched",
        "app.py:3)": "95.0% matched",
        "/^(send|deflate) /": "50.0% matched",
        "/(/": "invalid pattern",
        "nothing": "0.0% matched",
        " walk ": "15.0% matched",
        "/^WALK/i": "15.0% matched",
        "is:Native": "12.0% self · 20.0% total",
        "IS: application ": "20.0% self · 100.0% total",
        "is:nothing": "no such kind",
    }.items():
        viewer.page.fill("#search", query)
        assert viewer.text("#matched") == matched
    viewer.press("Escape", "/", *"escape")
    assert viewer.box_colour(0.6, 3) == viewer.colour("match") != viewer.box_colour(0.6, 2)
    assert viewer.press("Enter").startswith("escape app.py:31")
    assert viewer.press("n").startswith("escape app.py:30")


def test_invert_and_fold_libraries(show):
    viewer = show(FOLDED)
    assert viewer.hover(0.1, 4).startswith("send")
    viewer.page.click("#fold")
    assert viewer.hover(0.1, 4) is None
    assert viewer.hover(0.1, 3).endswith("Library · 30.0% ends here")
    viewer.page.click("#invert")
    assert viewer.hover(0.1, 1).startswith("query")
    assert viewer.hover(0.1, 2).startswith("handle app.py:10 30.0%")


def test_colours_and_legend(show):
    viewer = show(FOLDED)
    boxes = {
        "Application 20.0%": (0.1, 2),
        "Library 30.0%": (0.1, 3),
        "Native 12.0%": (0.4, 3),
        "Kernel 8.0%": (0.34, 4),
        "JIT 20.0%": (0.6, 3),
        "Waiting 10.0%": (0.75, 3),
    }
    assert viewer.texts("#legend button") == list(boxes)
    assert len({viewer.box_colour(*box) for box in boxes.values()}) == len(boxes)
    for entry, box in boxes.items():
        assert entry.split()[0] in viewer.hover(*box)
    viewer.page.click("#legend >> text=Native")
    assert viewer.text("#matched") == "12.0% self · 20.0% total"


def test_table_with_callers_callees_and_lines(show):
    viewer = show(FOLDED)
    assert viewer.texts("[aria-label='Your code'] .row")[0] == "50.0% handle app.py"
    viewer.page.click("#tab-functions")
    assert viewer.texts("#functions tbody tr")[0] == "350 35.0% 350 35.0% escape app.py"
    viewer.page.click("th.total button")
    assert viewer.texts("#functions .name")[:3] == ["main", "handle", "escape"]
    viewer.page.click("th.function button")
    assert viewer.texts("#functions .name")[:2] == ["[wait sleep]", "clear_page"]
    viewer.page.click("th.function button")
    assert viewer.texts("#functions tbody tr")[0] == "0 0.0% 150 15.0% walk app.py"

    viewer.page.click("#functions >> text=escape")
    assert viewer.texts("[aria-label=Callers] .row") == ["20.0% render app.py", "15.0% walk app.py"]
    assert viewer.texts(".source tr") == ["15.0% 30", "20.0% 31"]
    viewer.page.click("[aria-label=Callers] >> text=render")
    assert viewer.texts("[aria-label=Callees] .row") == [
        "20.0% escape app.py",
        "10.0% [wait sleep]",
    ]
    viewer.page.fill("#search", "orm/")
    assert viewer.texts("#functions .name") == ["send", "query"]


def test_table_agrees_with_random_stacks(show):
    dice = random.Random(1)
    stacks = [[f"f{dice.randrange(260)}" for _ in range(dice.randint(1, 30))] for _ in range(300)]
    counts = [dice.randint(1, 9) for _ in stacks]
    own, total = Counter(), Counter()
    for stack, count in zip(stacks, counts, strict=True):
        own[stack[-1]] += count
        total.update(dict.fromkeys(stack, count))
    viewer = show("".join(f"{';'.join(s)} {n}\n" for s, n in zip(stacks, counts, strict=True)))
    assert viewer.press("i", "ArrowDown").endswith(f" {max(own.values())} samples")
    viewer.press("2")
    viewer.page.click("#functions .more")
    rows = [row.split() for row in viewer.texts("#functions tbody tr")]
    assert {r[4]: (int(r[0]), int(r[2])) for r in rows} == {f: (own[f], total[f]) for f in total}


def test_source_is_embedded_only_on_request_and_only_near_samples(show, write_page, tmp_path):
    code = tmp_path / "code.py"
    body = 'def hot():\n\tx = "</script><b>"\n\treturn x  # done\n'
    code.write_text("KEY = 'unrelated'\n" + "\n" * 8 + body)
    (tmp_path / "notes.txt").write_text("unrelated\n")
    timeline = Timeline(1000, "code.py", "100 samples taken")
    timeline.run(f"hot ({code}:11)", 0, 750)
    timeline.run(f"hot ({code}:12);other ({tmp_path}/notes.txt:1)", 750, 1000)

    viewer = show(bytes(timeline))
    viewer.click(0.1, 1)
    assert viewer.texts(".source tr") == ["75.0% 11", "25.0% 12"]
    assert "--source" in viewer.text("#details")

    page = write_page(bytes(timeline), options=["--source"])
    assert "unrelated" not in json.dumps(read_payload(page))
    viewer.open(page.as_uri()).click(0.1, 1)
    assert viewer.texts(".source tr")[-3:] == [
        "10 def hot():",
        '75.0% 11 x = "</script><b>"',
        "25.0% 12 return x # done",
    ]


def test_header(show):
    viewer = show(story())
    assert viewer.page.title() == "web.py --port 80 · pybpf"
    facts = viewer.texts("#facts span")
    assert facts[:3] == ["Wall time at 100 Hz", "2,000 samples", "over 10 s"]
    assert facts[3:6] == ["2 processes", "3 threads", "3 pauses"]
    assert "2023" in facts[6]
    assert viewer.texts(".loss") == ["3 lost to a full buffer"]


def test_dragging_a_range_filters_the_graph(show):
    viewer = show(story())
    lanes = ["MainThread 10 web.py 10", "pool 11 web.py 10", "MainThread 20 mail.py 20"]
    assert viewer.texts("#lane-names div") == lanes
    assert viewer.pixel("#track-canvas", 0.5, 1.7 * LANE) == viewer.colour("waiting")
    assert viewer.pixel("#track-canvas", 0.9, 1.7 * LANE) == viewer.colour("sunken")
    viewer.drag(0.7, 0.5)
    # Two seconds each of `load`, and of the one long wait.
    samples = int(re.search(r"(\d+) samples", viewer.text("#status"))[1])
    assert samples == pytest.approx(400, abs=4)
    assert set(viewer.texts("[aria-label='Hottest functions'] .name")) == {"load", "[wait lock]"}
    viewer.page.click("#magnify")
    assert {"5.4 s", "6.8 s"} < set(viewer.texts("#axis span"))
    assert viewer.pixel("#track-canvas", 0.9, 1.7 * LANE) == viewer.colour("waiting")
    viewer.drag(0.25, 0.5)
    assert re.fullmatch(r"5\.[45]\d+ s – (5\.9|6\.0)\d+ s ×", viewer.text("#range"))
    viewer.page.click("#range")
    assert "2,000 samples" in viewer.text("#status")


def test_pauses(show):
    viewer = show(story())
    for kind, across, lane in ("stall", 0.15, 0), ("gc", 0.71, 0), ("gil", 0.32, 1):
        mark = viewer.pixel("#track-canvas", across, lane * LANE + 2)
        assert mark == viewer.colour(f"pause-{kind}")
    viewer.point("#track-canvas", 0.32, LANE + 2)
    assert viewer.text("#tooltip") == "GIL wait of 500 ms at 3.000 s work (web.py)"
    viewer.drag(0.71, 0.71)
    assert viewer.text("#details h2") == "Collection of 200 ms"
    assert viewer.texts("[aria-label=Stack] .name") == ["[gc]", "load", "loop"]
    viewer.page.click("#tab-pauses")
    assert viewer.texts("#pauses tbody tr")[0] == "1 s Stall 1.000 s MainThread 10 parse web.py:5"
    viewer.page.click("#pauses >> text=Stall")
    viewer.page.click("text=Show what ran meanwhile")
    assert viewer.text("#status") == "all · 100.0% · 200 samples, 2 s"


def test_a_profile_of_only_pauses_is_weighed_by_their_durations(show):
    viewer = show(bytes(add_pauses(Timeline(10_000, "web.py", "0 samples taken"))))
    assert viewer.text("#status") == "all · 100.0% · 1.7 s"
    assert viewer.press("ArrowDown", "ArrowDown") == "parse web.py:5 · 58.8% · 1 s"


def test_filters_and_splits(show):
    viewer = show(story())
    for facet, value, samples in (
        ("service", "mail", "200"),
        ("process", "web.py 10", "1,800"),
        ("thread", "pool 11", "800"),
        ("task", "store", "600"),
    ):
        viewer.page.select_option(f"[aria-label={facet}]", value)
        assert f" {samples} samples" in viewer.text("#status")
        viewer.page.select_option(f"[aria-label={facet}]", "")
    viewer.page.select_option("[aria-label=service]", "mail")
    assert len(viewer.texts("#lane-names div")) == 1
    viewer.page.select_option("[aria-label=task]", "store")
    assert viewer.page.is_visible("text=No samples here")
    viewer.page.click("#processes")
    viewer.press("Escape", "t")
    assert viewer.press("ArrowDown").startswith("[process web.py 10] · 90.0%")
    assert viewer.press("ArrowDown").startswith("[thread MainThread 10] · 50.0%")


def test_roots_from_the_command_line_stay_on_top(show):
    viewer = show(story(), options=["--threads"])
    assert viewer.press("i", "t", "ArrowDown").startswith("[thread MainThread] · 60.0%")
    assert viewer.press("ArrowDown").startswith("load")


def test_the_address_keeps_the_view(show):
    viewer = show(story())
    viewer.drag(0.2, 0.9)
    viewer.page.select_option("[aria-label=service]", "shop")
    viewer.page.fill("#search", "a&b=#")
    viewer.press("Enter", "i", "d", "ArrowDown", "Enter")
    before = viewer.text("body"), viewer.box_colour(0.9, 1)
    viewer.open(viewer.page.url)
    assert (viewer.text("body"), viewer.box_colour(0.9, 1)) == before
    assert viewer.page.input_value("#search") == "a&b=#"

    nonsense = "#tab=x&zoom=zz.-1.%&range=9~x&magnified=0~1e300&func=gone"
    nonsense += "&pause=length&sort=?&only.x=1&theme=?"
    viewer.open(viewer.page.url.split("#")[0] + nonsense)
    assert "2,000 samples" in viewer.text("#status")


def test_light_dark_and_narrow(show):
    viewer = show(story())
    light = viewer.box_colour(0.1, 1)
    viewer.page.emulate_media(color_scheme="dark")
    viewer.page.wait_for_selector("[data-theme=dark]")
    assert sum(viewer.box_colour(0.1, 1)) < sum(light)
    viewer.page.click("#theme")
    assert viewer.box_colour(0.1, 1) == light

    viewer.page.set_viewport_size({"width": 360, "height": 700})
    for key in "321":
        viewer.press(key)
        assert viewer.page.evaluate("document.documentElement.scrollWidth") == 360
    assert viewer.hover(0.95, 1).startswith("send")


def test_deep_stacks_scroll(show):
    viewer = show(";".join(f"f{depth} (a.py:1)" for depth in range(1000)) + " 1\n")
    viewer.page.fill("#search", "f999")
    assert viewer.press("Enter").startswith("f999")
    height = viewer.page.locator("#flame-canvas").bounding_box()["height"]
    assert viewer.pixel("#flame-canvas", 0.5, height - 10) == viewer.colour("match")


def test_markup_stays_text(show):
    name = "</script><b id=injected>\"'\\@PAYLOAD@é😀"
    timeline = Timeline(1000, name, f"100 samples taken; {name}")
    timeline.run(f"{name}\r\x1b[2J (/s/<i>.py:1)", 0, 1000, tid=1, thread=name)
    timeline.run("idle", 0, 10, tid=2, thread="other")
    viewer = show(bytes(timeline))
    viewer.click(0.5, 1)
    assert viewer.text("#details h2").startswith(f"{name}\\x0d\\x1b[2J")
    assert viewer.text("#title") == viewer.text(".loss") == name
    assert viewer.texts("#lane-names div")[0] == f"{name} 1"
    assert viewer.page.locator("#injected").count() == 0


def test_the_policy_refuses_a_changed_script(viewer, write_page):
    page = write_page(FOLDED)
    page.write_text(page.read_text().replace("const ROW = ", "const ROW =  "))
    with viewer.page.expect_console_message():
        viewer.page.goto(page.as_uri())
    assert "Content Security Policy" in viewer.problems.pop()
    assert viewer.page.is_visible("#notice")


def test_a_damaged_page_says_so(viewer, write_page):
    page = write_page(FOLDED)
    page.write_text(PAYLOAD.sub(lambda found: found[0][:40], page.read_text()))
    viewer.page.goto(page.as_uri())
    viewer.page.wait_for_selector("text=get a fresh copy")


def test_comparison(show):
    viewer = show(BEFORE, AFTER, command="diff")
    assert "50.0% → 50.5% (+0.5 points, within noise)" in viewer.hover(0.2, 2)
    assert "slow a.py 30.0% → 49.5% (+19.5 points)" in viewer.hover(0.8, 2)
    assert viewer.box_colour(0.2, 2) == viewer.colour("marker")
    red, _, blue, _ = viewer.box_colour(0.7, 2)
    assert red > blue
    assert viewer.texts("[aria-label=Grew] .row") == ["+19.5 slow a.py"]
    assert viewer.texts("[aria-label=Shrank] .row") == ["−20.0 gone a.py"]
    viewer.page.click("#earlier")
    assert viewer.box_colour(0.97, 2) == viewer.colour("shrank")
    viewer.press("2")
    assert viewer.texts("#functions .name") == ["slow", "same", "m", "gone"]


@pytest.mark.parametrize("options", [[], ["--absolute"]])
def test_noise_is_judged_as_the_command_judges_it(show, tmp_path, options):
    dice = random.Random(2)
    sizes = [dice.choice([3, 30, 300]) for _ in range(150)]
    sides = [
        "".join(f"f{i} (a.py:1) {dice.randint(size // 3, size)}\n" for i, size in enumerate(sizes))
        for _ in range(2)
    ]
    viewer = show(*sides, command="diff", options=options)
    judged = json.loads(pybpf("diff", "--json", *options, *sorted(tmp_path.glob("input*"))).stdout)
    expected = {row["name"] for row in judged["functions"] if row["own"]["noise"]}
    viewer.press("2")
    assert 0 < len(expected) < len(sizes)
    assert set(viewer.texts("#functions tr:has(.noise) .name")) == expected


def test_comparison_by_amounts_and_without_change(show):
    viewer = show(BEFORE, AFTER, command="diff", options=["--absolute"])
    assert "same a.py 50.0% → 101.0% (+51.0 points)" in viewer.hover(0.2, 2)
    viewer = show(BEFORE, BEFORE.replace("3000", "3050"), command="diff")
    assert viewer.text("#details") == "No change beyond noise."


def test_back_undoes_a_search_in_one_step(show):
    viewer = show(FOLDED)
    viewer.press("i", "/", *"walk", "Enter", "/", *"send", "Enter")
    viewer.page.click("#legend >> text=Native")
    for search in "send", "walk", "":
        viewer.page.go_back()
        expect(viewer.page.locator("#search")).to_have_value(search)
        assert viewer.page.get_attribute("#invert", "aria-pressed") == "true"


def deployed(pid, parse, extra_thread=None):
    """In the thread "pool", `parse` and `load` take 10 s between them. The ids are new each run."""
    web = {"pid": pid, "tid": pid, "thread": "MainThread", "command": "web.py", "service": "shop"}
    pool = {**web, "tid": pid + 1, "thread": "pool"}
    mail = {**web, "pid": pid + 5, "tid": pid + 5, "command": "mail.py", "service": "mail"}
    timeline = Timeline(10_000, "shop", "none lost")
    timeline.run("work (/s/web.py:1);[task fetch];parse (/s/web.py:5)", 0, parse, **pool)
    timeline.run("work (/s/web.py:1);[task fetch];load (/s/web.py:9)", parse, 10_000, **pool)
    timeline.run("loop (/s/web.py:20);[task serve];poll (/s/web.py:22)", 0, 10_000, **web)
    timeline.run("send (/s/mail.py:2)", 0, 5000, **mail)
    if extra_thread:
        timeline.run("flush (/s/web.py:30)", 0, 5000, **{**web, "tid": 9, "thread": extra_thread})
    return bytes(timeline)


def test_a_comparison_filters_both_sides_by_name(show):
    viewer = show(deployed(10, 2000), deployed(70, 6800), command="diff")
    for facet, value, growth in (
        ("thread", "pool", "+48.0"),
        ("process", "web.py", "+24.0"),
        ("service", "shop", "+24.0"),
        ("task", "fetch", "+48.0"),
    ):
        viewer.page.select_option(f"[aria-label={facet}]", value)
        assert viewer.texts("[aria-label=Grew] .row") == [f"{growth} parse web.py"]
        viewer.page.select_option(f"[aria-label={facet}]", "")
    viewer.page.select_option("[aria-label=process]", "mail.py")
    assert "20.0% → 20.0%" in viewer.text("#details .note")
    assert "No change beyond noise among them." in viewer.text("#details")


def test_a_thread_that_only_one_side_has_is_a_change(show):
    sides = deployed(10, 2000), deployed(70, 2000, extra_thread="flusher")
    viewer = show(*sides, command="diff")
    viewer.page.select_option("[aria-label=thread]", "flusher")
    assert viewer.text("#details .note").startswith("Only the later profile has such samples")
    assert viewer.texts("[aria-label=Grew] .row") == ["+16.7 flush web.py"]
    viewer = show(*sides[::-1], command="diff")
    viewer.page.select_option("[aria-label=thread]", "flusher")
    assert viewer.texts("[aria-label=Shrank] .row") == ["−16.7 flush web.py"]


@pytest.mark.parametrize(
    ("keys", "options"), [("t", []), ("p", []), ("pt", []), ("", ["--processes", "--threads"])]
)
def test_a_split_comparison_leaves_unchanged_code_grey(show, keys, options):
    viewer = show(deployed(10, 2000), deployed(70, 6800), command="diff", options=options)
    viewer.press(*keys)
    for query, verdict in ("poll", "40.0% → 40.0%"), ("parse", "8.0% → 27.2%"):
        viewer.page.fill("#search", query)
        assert verdict in viewer.press("Enter")
    viewer.press("Escape")
    for across in 0.1, 0.5, 0.9:
        assert viewer.box_colour(across, 1) == viewer.colour("marker")


def test_overlapping_pauses_can_each_be_seen_and_chosen(show):
    timeline = Timeline(10_000, "web.py", "none lost")
    timeline.run("loop (/s/web.py:1)", 0, 10_000, **WEB)
    timeline.pause("stall", "loop (/s/web.py:1)", 1000, 5010, **WEB)
    timeline.pause("wait", "loop (/s/web.py:1);[wait network]", 1000, 5000, **WEB)
    viewer = show(bytes(timeline))
    titles = {"stall": "Stall of 4.01 s", "wait": "Wait of 4 s (network)"}
    for down, (kind, title) in zip((2, 8), titles.items(), strict=True):
        assert viewer.pixel("#track-canvas", 0.3, down) == viewer.colour(f"pause-{kind}")
        viewer.point("#track-canvas", 0.3, down)
        viewer.page.mouse.down()
        viewer.page.mouse.up()
        assert viewer.text("#details h2") == title
    viewer.press("3")
    assert viewer.texts("#pauses td.kind") == ["Stall", "Wait (network)"]


def test_an_event_of_an_unknown_kind_is_drawn_named_and_chosen(viewer, write_page):
    page = write_page(story())
    payload = read_payload(page)
    event = next(pause for pause in payload["profile"]["pauses"] if pause["kind"] == "stall")
    event.update(kind="page_faults", attributes={"name": "<b>", "major_faults": 7})
    encoded = base64.b64encode(gzip.compress(json.dumps(payload).encode())).decode()
    page.write_text(PAYLOAD.sub(encoded, page.read_text()))
    viewer.open(page.as_uri())
    assert viewer.pixel("#track-canvas", 0.15, 2) == viewer.colour("pause-other")
    assert "Page faults" in viewer.text("#pause-legend")
    viewer.drag(0.15, 0.15)
    assert viewer.text("#details h2") == "Page faults of 1 s (<b>)"
    assert "Major faults 7" in viewer.text("#details dl")


def focused(viewer):
    """What has the focus, which must be outlined and within the window."""
    script = """() => {
        const node = document.activeElement, box = node.getBoundingClientRect();
        const outlined = getComputedStyle(node).outlineStyle !== "none";
        return [node.id || node.innerText, outlined && box.top < innerHeight && box.bottom > 0];
    }"""
    name, visible = viewer.page.evaluate(script)
    assert visible, name
    return " ".join(name.split())


def test_the_keyboard_keeps_its_place(show):
    viewer = show("".join(f"main (a.py:1);f{n} (a.py:2) {1000 - n}\n" for n in range(300)))
    viewer.press("ArrowDown")
    assert focused(viewer) == "flame"
    viewer.press("ArrowDown", "s")
    assert (focused(viewer), viewer.text("#details h2")) == ("details", "f0")
    viewer.press("End", "Enter")
    assert (focused(viewer), viewer.text("#details h2")) == ("details", "main")
    viewer.press("s")
    assert focused(viewer) == "flame"

    viewer.press("2", "End", "ArrowDown")
    assert focused(viewer).endswith("f200 a.py")
    viewer.press("s")
    assert viewer.text("#details h2") == "f200"
    viewer.press("s", "Shift+Tab", "Enter")
    assert focused(viewer) == "Function"
    assert viewer.texts("th[aria-sort=ascending]") == ["Function"]
    viewer.press("Tab", "Tab", "Tab")
    assert viewer.page.evaluate("Boolean(document.activeElement.closest('aside'))")


def test_the_keyboard_reaches_boxes_too_narrow_to_draw(show):
    viewer = show("main (a.py:1);big (a.py:2) 100000\nmain (a.py:1);tiny (a.py:3) 1\n")
    assert viewer.press("ArrowDown", "ArrowDown", "ArrowRight").startswith("tiny")
    assert viewer.hover(0.5, 2).startswith("tiny")
    assert viewer.press("Escape", "/", *"tiny", "Enter").startswith("tiny")
    assert viewer.hover(0.5, 2).startswith("tiny")


def test_a_phone_can_read_functions_and_verdicts(show):
    def assert_readable(selector):
        script = """node => node.scrollWidth <= node.clientWidth && node.clientWidth > 150 &&
            node.getBoundingClientRect().right <= innerWidth"""
        assert viewer.page.locator(selector).first.evaluate(script), selector

    viewer = show(story())
    viewer.page.set_viewport_size({"width": 420, "height": 800})
    viewer.press("3")
    assert_readable("#pauses td.function")
    viewer = show(BEFORE, AFTER, command="diff")
    assert viewer.press("ArrowDown", "ArrowDown").endswith("within noise)")
    assert_readable("#status")
    viewer.page.fill("#search", "same")
    assert_readable("#matched")
    assert viewer.page.evaluate("document.documentElement.scrollWidth") == 420
    viewer.press("Escape", "2")
    assert_readable("#functions td.function")
    assert viewer.texts("#functions td.self-change")[0] == "+19.5"
