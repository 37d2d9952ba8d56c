"""Each format, as its own consumer reads it."""

import json
import subprocess
import tarfile
from collections import Counter, defaultdict
from xml.etree import ElementTree

import jsonschema
import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from support.browser import chromium
from support.cache import cached
from support.pprof import SECOND, Pprof, go_top
from support.pybpf import Folded, pybpf
from support.saved import EVERY_KIND, folded, save, table

SPEEDSCOPE = "1.25.0"
SVG = "{http://www.w3.org/2000/svg}"
MS = SECOND // 1000
START = Pprof.start

AWKWARD = "</text>]]><script>alert('&\")</script>;a\nb\x1b[2J\uffff"
AS_SHOWN = "</text>]]><script>alert('&\")</script>;a\\x0ab\\x1b[2J\uffff"


def convert(source, format, *options):
    target = source.with_name(f"{source.name}-{format}")
    pybpf("report", source, "-f", format, "-o", target, *options)
    return target


@pytest.fixture
def timed(tmp_path):
    """Two threads at 100 Hz, with a timeline and a pause, after a trip through our own pprof."""
    main = {"pid": 10, "tid": 10, "thread": "Main", "command": "app.py"}
    helper = {**main, "tid": 11, "thread": "Helper"}

    def at(*times):
        return {"pybpf.time": [START + time * MS for time in times]}

    profile = Pprof(comments=("#pybpf 1",))
    profile.add(["main:1", "parse:5"], 3, **main, **at(10, 20, 100))
    profile.add(["main:2", "render:9"], 1, **main, **at(30))
    profile.add(["idle:1"], 6, **helper, **at(50, 60), **{"pybpf.count": [5, 1]})
    profile.add(["main:1"], 0, **main, **at(12), **{"pybpf.event": "gc", "pybpf.duration": 3 * MS})
    return convert(profile.write(tmp_path / "timed"), "pprof")


def test_go_pprof_gives_the_same_totals(tmp_path, timed):
    for path in (convert(save(tmp_path, "kinds", EVERY_KIND), "pprof"), timed):
        ours = table(path)
        functions = {
            f.get("qualname", f["name"]): (f["own"], f["total"]) for f in ours["functions"]
        }
        assert go_top(path, "-sample_index=samples") == (ours["total"], functions)
    assert go_top(timed, "-unit=ms")[0] == 100


def speedscope_schema():
    def fetch(directory):
        command = ["npm", "pack", "--silent", f"speedscope@{SPEEDSCOPE}"]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)

    package = cached(f"speedscope-{SPEEDSCOPE}", fetch) / f"speedscope-{SPEEDSCOPE}.tgz"
    with tarfile.open(package) as archive:
        return json.load(archive.extractfile("package/dist/release/file-format-schema.json"))


def speedscope(source):
    """The samples of each profile, as (names, weight)."""
    document = json.loads(convert(source, "speedscope").read_text())
    jsonschema.validate(document, speedscope_schema())
    names = [frame["name"] for frame in document["shared"]["frames"]]
    assert all(p["endValue"] == sum(p["weights"]) for p in document["profiles"])
    return {
        p["name"]: [
            ([names[i] for i in stack], weight)
            for stack, weight in zip(p["samples"], p["weights"], strict=True)
        ]
        for p in document["profiles"]
    }


def test_speedscope_keeps_threads_and_order(timed):
    assert speedscope(timed) == {
        "Helper (app.py, pid 10, tid 11)": [(["idle"], 60 * MS)],
        "Main (app.py, pid 10, tid 10)": [
            (["main", "parse"], 20 * MS),
            (["main", "render"], 10 * MS),
            (["main", "parse"], 10 * MS),
        ],
    }


def test_speedscope_without_a_timeline(tmp_path):
    samples = speedscope(save(tmp_path, "in", EVERY_KIND))["all threads"]
    assert [weight for _, weight in samples] == list(Folded.parse(EVERY_KIND).values())
    assert samples[1][0] == ["<module>", "Cart.total_[j]", "price_[i]"]


def perfetto(source):
    """The slices of each track, as (depth, name, start, end)."""
    raw = convert(source, "perfetto").read_bytes()
    trace = Trace.FromString(raw)
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == len(raw)
    names, tracks, slices, open_slices, clocks = {}, {}, defaultdict(set), defaultdict(list), {}
    for packet in trace.packet:
        names |= {name.iid: name.name for name in packet.interned_data.event_names}
        track, event = packet.track_descriptor, packet.track_event
        if track.uuid:
            parent = f"{tracks[track.parent_uuid]}/" if track.parent_uuid else ""
            tracks[track.uuid] = parent + (track.name or track.thread.thread_name)
        if not event.type:
            continue
        assert packet.timestamp >= clocks.get(event.track_uuid, 0)
        clocks[event.track_uuid] = packet.timestamp
        stack = open_slices[event.track_uuid]
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            stack.append((event.name or names[event.name_iid], packet.timestamp))
        else:
            slices[tracks[event.track_uuid]].add((len(stack), *stack.pop(), packet.timestamp))
    assert not any(open_slices.values())
    return slices


def test_perfetto_shows_samples_and_events_in_time(timed):
    def spans(*rows):
        return {(depth, name, START + a * MS, START + b * MS) for depth, name, a, b in rows}

    assert perfetto(timed) == {
        "Helper": spans((1, "idle (app.py)", 0, 60)),
        "Main": spans(
            (1, "main (app.py)", 0, 30),
            (2, "parse (app.py)", 0, 20),
            (2, "render (app.py)", 20, 30),
            (1, "main (app.py)", 90, 100),
            (2, "parse (app.py)", 90, 100),
        ),
        "Main/gc": spans((1, "gc", 12, 15)),
    }


def test_perfetto_sets_tasks_of_one_instant_side_by_side(tmp_path):
    labels = {"pid": 1, "tid": 1, "thread": "T", "pybpf.time": [START + 10 * MS, START + 20 * MS]}
    profile = Pprof(comments=("#pybpf 1",)).add(["a"], 2, **labels).add(["b"], 2, **labels)
    tracks = perfetto(profile.write(tmp_path / "tasks"))
    assert [len(slices) for slices in tracks.values()] == [1, 1]
    assert {s[2:] for slices in tracks.values() for s in slices} == {(START, START + 20 * MS)}


def test_perfetto_without_a_timeline(tmp_path):
    [slices] = perfetto(save(tmp_path, "in", EVERY_KIND)).values()
    lengths = Counter({name: end - start for _, name, start, end in slices})
    assert lengths["<module> (app.py)"] == 36 * MS
    assert lengths["Cart.total (shop/cart.py)"] == 18 * MS


def svg(source):
    """Boxes by label, as (x, width, y)."""
    path = convert(source, "svg")
    subprocess.run(["xmllint", "--noout", "--nonet", path], check=True)
    root = ElementTree.parse(path).getroot()
    assert len(list(root.iter(f"{SVG}script"))) == 1
    return {
        box.findtext(f"{SVG}text"): [float(box.get(k).rstrip("%")) for k in ("x", "width", "y")]
        for box in root.iterfind(f"{SVG}g/{SVG}svg")
    }


def test_svg(tmp_path):
    boxes = svg(save(tmp_path, "in", "a;b 1\na;c 2\na 1\nd 4\n"))
    assert {name: box[:2] for name, box in boxes.items()} == {
        "all": [0, 100],
        "a": [0, 50],
        "b": [12.5, 12.5],
        "c": [25, 25],
        "d": [50, 50],
    }
    assert boxes["all"][2] < boxes["a"][2] == boxes["d"][2] < boxes["b"][2]


def test_svg_zooms_and_searches(tmp_path):
    source = save(
        tmp_path, "in", "main;parse;read 1\nmain;render;read 2\nmain;reader;read 1\nidle 4"
    )
    pybpf("report", source, "-o", tmp_path / "graph.svg")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 800, "height": 300})
        page.on("dialog", lambda dialog: dialog.accept("READ"))
        page.goto((tmp_path / "graph.svg").as_uri())

        def box(name):
            return page.locator(f"#boxes > svg:has(text:text-is('{name}')) > rect")

        box("main").click()
        assert box("render").bounding_box()["width"] == pytest.approx(400, abs=2)
        assert not box("idle").is_visible()
        box("all").click()
        assert box("render").bounding_box()["width"] == pytest.approx(200, abs=2)
        page.click("#search")
        assert page.text_content("#search") == "Search: 50.0% matched"


def test_text_counts_recursion_once():
    text = pybpf("report", "-", input="f (a.py:1);f (a.py:2) 3\nf (a.py:1);g (a.py:7) 1\n").stdout
    rows = [line.split() for line in text.splitlines()]
    assert ["75.0%", "100.0%", "3", "4", "f", "(a.py)"] in rows
    assert ["75.0%", "75.0%", "3", "3", "f", "(a.py:2)"] in rows


def test_an_awkward_name_stays_text_in_every_format(tmp_path):
    profile = Pprof().add([AWKWARD], 1, pid=1, tid=1, thread=AWKWARD)
    source = profile.write(tmp_path / "awkward")
    name = AS_SHOWN.replace(";", "\\x3b")
    frame = f"{name} (app.py)"

    assert folded(convert(source, "pprof"), "-t") == {(f"[thread {name}]", frame): 1}
    assert frame in pybpf("report", source).stdout
    assert table(source)["functions"][0]["name"] == AS_SHOWN
    assert frame.replace("\uffff", "\\uffff") in svg(source)
    assert speedscope(source) == {f"{AS_SHOWN} (pid 1, tid 1)": [([name], 10 * MS)]}
    assert [s[1] for slices in perfetto(source).values() for s in slices] == [frame]
