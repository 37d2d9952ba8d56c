"""The two tiers of tests, and the fixtures that all of them share."""

import pytest
from hypothesis import settings

from support.ground import Backends, Server
from support.paths import SANITIZED
from support.pythons import CPYTHONS, Python
from support.sanitizers import UNSANITIZED, collect_reports, take_reports
from support.targets import Processes

# Before any module takes its copy of the environment.
REPORTS = SANITIZED and collect_reports()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the whole matrix")
    parser.addoption(
        "--pass",
        choices=("together", "alone"),
        help="run only the tests that can share the machine, or only the `timed` ones",
    )


def pytest_generate_tests(metafunc):
    """A test that takes `python` runs on each one that its `pythons` mark names.

    The default is every CPython. The core tier runs those in `core=`, or else the first.
    """
    if "python" not in metafunc.fixturenames:
        return
    mark = metafunc.definition.get_closest_marker("pythons")
    names = mark and mark.args or CPYTHONS
    core = mark and mark.kwargs.get("core") or names[:1]
    metafunc.parametrize(
        "python",
        [
            pytest.param(Python(name), id=name, marks=[] if name in core else [pytest.mark.full])
            for name in names
        ],
    )


def is_timed(item):
    return item.get_closest_marker("timed") is not None


def pytest_collection_modifyitems(config, items):
    def chosen(item):
        if SANITIZED and any(name in item.nodeid for name in UNSANITIZED):
            return False
        if config.getoption("--pass") == ("together" if is_timed(item) else "alone"):
            return False
        return config.getoption("--all") or not item.get_closest_marker("full")

    config.hook.pytest_deselected(items=[item for item in items if not chosen(item)])
    items[:] = filter(chosen, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A test of the chosen tier that cannot run has failed."""
    report = yield
    if report.skipped:
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def sanitizers_stay_silent():
    yield
    if REPORTS and (reports := take_reports(REPORTS)):
        pytest.fail(reports, pytrace=False)


@pytest.fixture
def processes():
    """Starts processes, and ends them and their descendants after the test."""
    with Processes() as started:
        yield started


@pytest.fixture(scope="session")
def backends():
    """The proving ground's PostgreSQL, Redis and slow HTTP service."""
    with Backends() as started:
        yield started


@pytest.fixture
def serve(backends, processes):
    """Starts a Server of the proving ground, and ends it after the test."""
    return lambda *kind, **options: processes.enter_context(Server(backends, *kind, **options))


@pytest.fixture
def server(request, serve):
    """Each Server that the test's `on_servers` names."""
    return serve(**request.param)
