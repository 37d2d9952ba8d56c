"""The page's flame graph, tables, search, keyboard and address, driven in Chromium."""

import json
import random
from collections import Counter

from playwright.sync_api import expect

from support.pages import AFTER, BEFORE, FOLDED, PAYLOAD, read_payload, story
from support.pybpf import pybpf
from support.pythons import Python
from support.timeline import Timeline

SPIN = """\
import os, time
def spin():
    while time.process_time() < 0.3:
        sum(range(1000))
spin()
print(os.getpid())
"""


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


def test_back_undoes_a_search_in_one_step(show):
    viewer = show(FOLDED)
    viewer.press("i", "/", *"walk", "Enter", "/", *"send", "Enter")
    viewer.page.click("#legend >> text=Native")
    for search in "send", "walk", "":
        viewer.page.go_back()
        expect(viewer.page.locator("#search")).to_have_value(search)
        assert viewer.page.get_attribute("#invert", "aria-pressed") == "true"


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
