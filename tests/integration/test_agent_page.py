"""The agent's page in Chromium: its overview, its form and its addresses, over made-up stores."""

import gzip
import json
import re
import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

from support.agent import CLEAN_ENVIRONMENT, Agent, start_service
from support.browser import Viewer, chromium
from support.pauses import ask
from support.pprof import SECOND, Pprof
from support.pythons import Python
from support.stores import (
    DAY,
    HOUR,
    MINUTE,
    SERVICES,
    Week,
    count_summaries,
    make_store,
    put_window,
    serve_store,
)
from support.targets import Processes, wait_until
from support.timeline import Timeline

FIRST_LANE, SERVICE_LANE = 44, 16
ENDS = ("since", "until")
# The browser is in Kathmandu, and the agent is not.
BROWSER_ZONE = timezone(timedelta(hours=5, minutes=45))
API = {"pid": 10, "tid": 10, "thread": "MainThread", "command": "api.py", "service": "api"}


def this_minute():
    return time.time_ns() // MINUTE * MINUTE


def shown(ns):
    return datetime.fromtimestamp(ns // SECOND, BROWSER_ZONE).strftime("%F %T")


class AgentViewer(Viewer):
    def loading(self, action, *arguments):
        """Does something that loads another page."""
        with self.page.expect_event("load"):
            action(*arguments)
        self.page.wait_for_selector("body[aria-busy=false]")

    def follow(self, selector):
        self.loading(self.page.click, selector)

    def submit(self, **fields):
        for name, text in fields.items():
            self.page.fill(f"[name={name.replace('_', '-')}]", text)
        self.follow("#query button")

    def sweep(self, start, end, down=20):
        self.point("#overview-canvas", start, down)
        self.page.mouse.down()
        self.point("#overview-canvas", end, down)
        self.loading(self.page.mouse.up)

    def lane(self, service):
        """How far down the overview the top of a service's lane is."""
        return FIRST_LANE + (self.texts("#overview-names .name").index(service) - 1) * SERVICE_LANE

    def range(self, prefix=""):
        ends = (re.search(rf"[?&]{prefix}{end}=%40([\d.]+)", self.page.url) for end in ENDS)
        return [float(found[1]) * SECOND for found in ends]


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        size = {"width": 1280, "height": 1000}
        yield AgentViewer(browser.new_page(viewport=size, timezone_id="Asia/Kathmandu"))


@pytest.fixture
def viewer(tab):
    tab.problems.clear()
    yield tab
    assert [problem for problem in tab.problems if "status of 400" not in problem] == []


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    week = Week(this_minute())
    store = week.write(tmp_path_factory.mktemp("week"))
    with Processes() as processes:
        week.agent = serve_store(processes, store)
        count = len(list(store.glob("*.pb.gz")))
        wait_until(lambda: count_summaries(store) == count, "an old store's summaries", 120)
        week.across = lambda ns: (ns - week.start) / (week.end - week.start)
        yield week


def test_a_spike_of_one_minute_in_a_week_is_one_click_from_its_function(week, viewer):
    viewer.open(week.agent.url)
    assert sorted(viewer.texts("#overview-names .name")) == ["All services", *SERVICES]
    assert viewer.text("#overview-note") == ""
    assert shown(week.spike)[:10] in viewer.texts("#overview-axis span")
    top = viewer.lane("service-13")
    row = [viewer.pixel("#overview-canvas", x / 1000, top + 2) for x in range(290, 301)]
    assert viewer.colour("peak") in row and row[0] == row[-1] == viewer.colour("sunken")
    assert viewer.pixel("#overview-canvas", week.across(week.outage + 3 * HOUR), 40)[3] == 0

    viewer.point("#overview-canvas", week.across(week.spike), top + 8)
    assert f"1.1 CPU at {shown(week.spike + 30 * SECOND)}" in viewer.text("#tooltip")
    viewer.sweep(week.across(week.spike), week.across(week.spike), top + 8)
    assert viewer.text("#title") == "service-13"
    assert viewer.texts("[aria-label='Hottest functions'] .name")[0] == "rebuild_index"


def test_a_second_range_is_compared_with_the_first_by_rate(week, viewer):
    viewer.open(week.agent.url)
    after, before = week.across(week.deploy + DAY), week.across(week.deploy - 6 * HOUR)
    viewer.sweep(after, after + 0.005, viewer.lane("service-04") + 8)
    assert viewer.range()[0] == pytest.approx(week.deploy + DAY, abs=20 * MINUTE)
    assert viewer.texts("#overview-names .name") == ["service-04"]
    viewer.page.click("#compare")
    assert viewer.page.is_visible("text=Drag the other range")
    viewer.sweep(before, before + 0.015)
    assert viewer.range("before-")[1] < week.deploy < viewer.range()[0]
    [grown] = viewer.texts("[aria-label=Grew] .row")
    assert re.fullmatch(r"\+1[456]\.\d validate_schema app.py", grown)
    assert viewer.texts("[aria-label=Shrank] .row") == []

    viewer.follow("#compare")
    assert "before-" not in viewer.page.url and viewer.page.is_hidden("#query-before")
    viewer.page.keyboard.down("Shift")
    viewer.sweep(before, before + 0.005)
    viewer.page.keyboard.up("Shift")
    assert viewer.texts("[aria-label=Grew] .name") == ["validate_schema"]
    viewer.submit(before_since="2001-01-01", before_until="2001-01-02")
    assert "The earlier range has no samples" in viewer.text("#query-problem")


def test_a_new_version_is_marked_and_its_mark_shows_what_it_changed(week, viewer):
    viewer.open(week.agent.url)
    assert viewer.page.locator("#overview-marks button").count() == 1
    mark = f"[aria-label^='service-04 started version 1.1 at {shown(week.deploy)}']"
    viewer.follow(mark)
    assert viewer.texts("[aria-label=Grew] .name") == ["validate_schema"]


def test_the_overview_zooms_and_chooses_services(week, viewer):
    viewer.open(week.agent.url)
    viewer.follow("#overview-names >> text=service-07")
    assert viewer.page.input_value("[name=service]") == viewer.text("#title") == "service-07"
    chosen = viewer.range()
    viewer.press("o")
    for button, length in ("Week", 7 * DAY), ("Day", DAY), ("Hour", HOUR), ("15 min", 15 * MINUTE):
        viewer.follow(f"#overview-spans >> text={button}")
        assert viewer.range("overview-")[0] == pytest.approx(time.time_ns() - length, abs=MINUTE)
        assert viewer.range() == chosen and len(viewer.texts("#overview-names .name")) == 21
    viewer.follow("#overview-spans >> text=All")
    assert "overview-" not in viewer.page.url
    viewer.follow("#overview-zoom")
    since, until = viewer.range("overview-")
    assert chosen[0] - 10 * MINUTE < since < chosen[0] and until == chosen[1]
    viewer.follow("#overview-names >> text=All services")
    viewer.page.select_option("[name=service]", "service-02")
    viewer.submit(since="1 hour ago", until="")
    assert viewer.text("#title") == "service-02"
    viewer.loading(viewer.page.go_back)
    assert viewer.text("#title") == "All services" and viewer.page.is_hidden("#loading")


def test_a_mistake_is_said_beside_the_filled_in_form(week, viewer):
    viewer.open(week.agent.url + "?service=service-01")
    for since, until, message in (
        ("teatime <b>", "", "'teatime <b>' is not a time"),
        ("1h", "2h", "The range ends"),
        ("", "1798225277", "57.0 years"),
    ):
        viewer.submit(since=since, until=until)
        assert message in viewer.text("#query-problem")
        assert "--" not in viewer.text("#query-problem")
        assert [viewer.page.input_value(f"[name={end}]") for end in ENDS] == [since, until]
        assert viewer.page.input_value("[name=service]") == "service-01"
        assert viewer.page.is_visible("#overview-canvas")


def test_an_empty_range_says_why_and_what_the_store_covers(week, viewer):
    def at(since, until):
        return f"?since=@{since // SECOND}&until=@{until // SECOND}"

    for address, reason in {
        "?since=2001-01-01&until=2001-01-02": "ends before the oldest profile",
        at(week.end + HOUR, week.end + DAY): "starts after the newest profile",
        at(week.outage + HOUR, week.outage + 2 * HOUR): "was not recording",
        "?service=nobody": "No CPU time in this range for nobody",
    }.items():
        said = viewer.open(week.agent.url + address).text("#flame-empty")
        assert reason in said
        assert f"covers {shown(week.start)} – {shown(week.end)} UTC+05:45" in said


def test_a_time_that_the_page_shows_can_be_typed_in_from_any_zone(week, viewer):
    viewer.open(
        f"{week.agent.url}?since=@{week.spike // SECOND}&until=@{week.spike // SECOND + 60}"
    )
    assert viewer.page.input_value("[name=since]") == shown(week.spike)
    in_header = viewer.texts("#facts span")[-1]
    in_utc = datetime.fromtimestamp(week.spike // SECOND, UTC).strftime("%F %T UTC")
    for text in shown(week.spike), in_header, in_utc:
        viewer.submit(since=text, until=shown(week.spike + MINUTE)[11:])
        assert viewer.range() == pytest.approx([week.spike, week.spike + MINUTE], abs=1000)


def put_minute(store, start, function, slept=False):
    """A minute in one function, or asleep in it, with one long wait."""
    timeline = Timeline(60_000, "", "none lost", start)
    if not slept:
        timeline.run(f"main (/s/api.py:1);{function} (/s/api.py:5)", 0, 6000, **API)
    timeline.pause("wait", f"{function} (/s/api.py:6);[wait sleep]", 10_000, 50_000, **API)
    put_window(store, start, MINUTE, gzip.compress(bytes(timeline)))


def test_a_copied_address_shows_the_same_later(processes, viewer, tmp_path):
    now, store = this_minute(), make_store(tmp_path)
    for age, function in enumerate(["third", "second", "first"], 2):
        put_minute(store, now - age * MINUTE, function)
    viewer.open(serve_store(processes, store).url + "?since=1h")
    viewer.drag(0.3, 0.9)
    viewer.press("/", *"third", "Enter", "Enter", "Escape", "Escape")
    viewer.press("ArrowDown", "ArrowDown", "Enter")
    viewer.drag(0.5, 0.5)

    def seen():
        return [viewer.text(part) for part in ("#facts", "#details", "#status", "#range")]

    before, address = seen(), viewer.page.url
    assert "Wait of 40 s (sleep)" in before[1] and "second" in before[1]
    assert "zoom=" in address and "1h" not in address.partition("#")[0]
    put_minute(store, now - MINUTE, "added")
    viewer.open(address)
    assert seen() == before


def test_a_service_that_slept_used_no_cpu_time(processes, viewer, tmp_path):
    put_minute(make_store(tmp_path), this_minute() - MINUTE, "nap", slept=True)
    viewer.open(serve_store(processes, tmp_path).url)
    assert viewer.text("#flame-empty").startswith("No CPU time in this range. It has pauses")
    assert viewer.text("#details") == ""
    viewer.press("3")
    assert "nap" in viewer.text("#pauses tbody")


def test_a_drag_in_a_range_of_hours_loads_that_part(processes, viewer, tmp_path):
    now, store = this_minute(), make_store(tmp_path)
    put_minute(store, now - 3 * HOUR, "early")
    put_minute(store, now - MINUTE, "late")
    viewer.open(serve_store(processes, store).url + "?since=4h")
    assert "1,200 samples" in viewer.text("#status")
    viewer.loading(viewer.drag, 0.5, 1.01)
    assert viewer.texts("[aria-label='Hottest functions'] .name") == ["late"]


def test_an_empty_store_says_so(processes, viewer, tmp_path):
    viewer.open(serve_store(processes, tmp_path).url)
    assert "stored nothing yet" in viewer.text("#flame-empty")


def test_a_rollback_is_marked_and_versions_side_by_side_are_not(processes, viewer, tmp_path):
    start, store = this_minute() - HOUR, make_store(tmp_path)
    running = ["a", "a", "ab", "b", "ab", "a", "b", "b", "b", "b", "", "", "", "b", "a", "a"]
    for minute, versions in enumerate(running):
        window = Pprof(start=start + minute * MINUTE, duration=MINUTE)
        for version in versions:
            window.add(["work"], 100, service="api", version=version)
        put_window(store, window.start, MINUTE, window.encode())
    viewer.open(serve_store(processes, store).url)
    marks = viewer.page.locator("#overview-marks button").all()
    assert [mark.get_attribute("title").partition(". ")[0] for mark in marks] == [
        f"api started version b at {shown(start + 2 * MINUTE)}",
        f"api started version a at {shown(start + 14 * MINUTE)}",
    ]


def test_a_death_is_marked_and_leads_to_the_last_seconds(processes, viewer, tmp_path):
    start, store = this_minute() - 2 * MINUTE, make_store(tmp_path)
    put_minute(store, start, "last_work")
    put_minute(store, start + MINUTE, "reborn")
    (store / "summaries").mkdir()
    death = f"\n{start}-{MINUTE}\tsapi\tc6000\td{start + 7 * SECOND} SIGSEGV\t."
    (store / "summaries" / str(start // HOUR * 3600)).write_text(death)
    viewer.open(serve_store(processes, store).url)
    viewer.follow(f"[aria-label^='A process of api died at {shown(start + 7 * SECOND)} (SIGSEGV)']")
    assert viewer.texts("[aria-label='Hottest functions'] .name") == ["last_work"]


@pytest.mark.full
def test_a_real_death_is_marked_and_leads_to_its_stack(processes, viewer, tmp_path):
    environment = {**CLEAN_ENVIRONMENT, "OTEL_SERVICE_NAME": "fragile"}
    parent = processes.target(Python("debian"), "dying.py", env=environment)
    agent = Agent(processes, tmp_path, "--listen", "0", "--interval", "0.2", "-p", parent.pid)
    before = time.time_ns()
    child = json.loads(ask(parent, "segfault"))
    seconds = {shown(ns) for ns in (*range(before, time.time_ns(), SECOND), time.time_ns())}
    wait_until(
        lambda: any("SIGSEGV" in path.read_text() for path in tmp_path.glob("summaries/*")),
        "the death's summary",
    )
    viewer.open(f"http://127.0.0.1:{agent.port}/")
    [mark] = viewer.page.locator("#overview-marks button").all()
    said = re.match(r"A process of fragile died at (.*) \(SIGSEGV\)", mark.get_attribute("title"))
    assert said[1] in seconds
    viewer.follow("#overview-marks button")
    viewer.page.click("#tab-pauses")
    viewer.page.click("#pauses tbody tr")
    assert viewer.text("#details h2") == "Death (SIGSEGV)"
    assert f"dying.py:{child['line']}" in viewer.text("#details")


def test_summaries_are_written_mended_and_removed_with_their_windows(processes, viewer, tmp_path):
    now, store = this_minute(), make_store(tmp_path)
    put_minute(store, now - 3 * HOUR, "expired")
    put_minute(store, now - 2 * MINUTE, "kept")
    (store / "summaries").mkdir()
    stale = store / "summaries" / str((now - 3 * HOUR) // HOUR * 3600)
    stale.write_text(f"\n{now - 3 * HOUR}-{MINUTE}\tsapi\tc6000\t.")
    cut_short = f"\0\0\n{now - 2 * MINUTE}-{MINUTE}\tsghost\tc99"
    (store / "summaries" / str((now - 2 * MINUTE) // HOUR * 3600)).write_text(cut_short)
    flags = ["--listen", "0", "--interval", "0.2", "--keep", "1h", "-r", "199"]
    agent = Agent(processes, store, *flags, "-p", start_service(processes, "live").pid)
    wait_until(lambda: not stale.exists(), "the old summary to go")
    agent.wait_for_samples("live")
    viewer.open(f"http://127.0.0.1:{agent.port}/")
    assert sorted(viewer.texts("#overview-names .name")) == ["All services", "api", "live"]
    stored = agent.stop()
    summarised = "".join(path.read_text() for path in store.glob("summaries/*"))
    whole = re.findall(r"^(\d+)-\d+\t(?:.*\t)?\.$", summarised, re.MULTILINE)
    assert {window.start for window in stored} == set(map(int, whole))
