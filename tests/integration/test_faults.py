"""--mode faults, against the faults that the kernel has charged to the target."""

import json
import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

from support.browser import Viewer, chromium
from support.paths import TARGETS
from support.pprof import go_top
from support.pybpf import Folded, pybpf, record
from support.pythons import Python

SCRIPT = TARGETS / "faults.py"


def truth_in(stderr):
    return json.loads(stderr.splitlines()[0])


def from_folded(path, names):
    stacks = Folded.parse(path.read_text())
    return {name: stacks.under(name).total() for name in names}


def from_pprof(path, names):
    return {name: go_top(path)[1][name][1] for name in names}


def from_text(path, names):
    text = path.read_text()
    assert re.search(r"^\d+ faults over ", text, re.M) and "time" not in text.split("\n")[1]
    return {name: int(re.search(rf"(\d+)  {name} ", text)[1]) for name in names}


def from_svg(path, names):
    titles = "\n".join(each.text for each in ElementTree.parse(path).iterfind(".//{*}title"))
    return {name: sum(map(int, re.findall(rf"{name} .*\((\d+) faults", titles))) for name in names}


def from_speedscope(path, names):
    document, counts = json.loads(path.read_text()), Counter()
    [profile] = document["profiles"]
    assert profile["unit"] == "none"
    for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
        counts[document["shared"]["frames"][stack[-1]]["name"]] += weight
    return {name: counts[name] for name in names}


def from_perfetto(path, names):
    packets = Trace.FromString(path.read_bytes()).packet
    tracks = {packet.track_descriptor.name for packet in packets}
    assert "faults, not in order of time: each is drawn 1.00ms wide" in tracks
    known = {n.iid: n.name for packet in packets for n in packet.interned_data.event_names}
    begun, widths = [], Counter()
    for packet in packets:
        if packet.track_event.type == packet.track_event.TYPE_SLICE_BEGIN:
            begun.append((known[packet.track_event.name_iid].split()[0], packet.timestamp))
        elif packet.track_event.type:
            name, start = begun.pop()
            widths[name] += packet.timestamp - start
    return {name: widths[name] / 1e6 for name in names}


def from_html(path, names):
    with chromium() as browser:
        page = Viewer(browser.new_page()).open(path.as_uri()).page
        header, counts = page.inner_text("header"), {}
        assert re.search(r"[\d,]+ faults", header) and " Hz" not in header
        total = int(re.search(r"([\d,]+) faults", header)[1].replace(",", ""))
        for name in names:
            page.fill("#search", name)
            matched = page.get_by_text("% matched")
            page.wait_for_function("document.body.innerText.includes('% matched')")
            counts[name] = total * float(re.search(r"([\d.]+)%", matched.inner_text())[1]) / 100
            page.fill("#search", "")
            matched.wait_for(state="hidden")
    return counts


READERS = {
    "folded": from_folded,
    "pprof": from_pprof,
    "text": from_text,
    "svg": from_svg,
    "speedscope": from_speedscope,
    "perfetto": from_perfetto,
    "html": from_html,
}


@pytest.mark.parametrize("format", READERS)
def test_each_format_gives_each_functions_faults(format, tmp_path):
    output = tmp_path / f"faults.{format}"
    command = ["--", Python("debian"), SCRIPT, "two"]
    truth = truth_in(
        pybpf("record", "--mode", "faults", "-f", format, "-o", output, *command).stderr
    )
    assert truth == pytest.approx({"load_orders": 30_000, "load_prices": 10_000}, rel=0.01)
    assert READERS[format](output, truth) == pytest.approx(truth, rel=0.02)


def test_top_counts_faults_and_calls_none_of_them_time():
    flags = ["--mode", "faults", "--interval", 60, "--", Python("3.14"), SCRIPT, "two"]
    result = pybpf("top", "--json", *flags)
    truth, report = truth_in(result.stderr), json.loads(result.stdout)
    rows = {row["name"]: row for row in report["functions"]}
    assert {name: rows[name]["own"] for name in truth} == pytest.approx(truth, rel=0.02)
    assert (report["mode"], rows["load_orders"]["own_ns"]) == ("faults", None)
    text = pybpf("top", "--batch", *flags).stdout
    assert re.search(r" \d+ faults in ", text) and re.search(r" (29|30)\d{3} +load_orders", text)


def test_faults_are_not_added_to_time(tmp_path):
    for mode in ("faults", "cpu"):
        output = tmp_path / f"{mode}.pb.gz"
        pybpf("record", "--mode", mode, "-o", output, "--", Python("debian"), SCRIPT, "two")
    said = pybpf("report", *sorted(tmp_path.iterdir()), status=1).stderr
    assert "counts faults, and what came before it counts samples of cpu time" in said


@pytest.mark.pythons("debian", "3.9", "3.14")
def test_a_forked_worker_faults_where_it_only_reads(python):
    recording = record("--mode", "faults", "--", python, SCRIPT, "fork")
    truth = truth_in(recording.stderr)["count_rows"]
    lines = SCRIPT.read_text().splitlines()
    line = next(at for at, text in enumerate(lines, 1) if "# only reads" in text)
    there = recording.stacks.where(lambda stack: stack[-1] == f"count_rows (faults.py:{line})")
    assert there.total() == pytest.approx(truth, rel=0.1)
    assert truth > 10_000
