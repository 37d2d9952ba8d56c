"""Collects what the sanitizers report, whatever a test does with pybpf's status and stderr."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

# Tests whose ids hold one of these have nothing to say of a sanitized build.
UNSANITIZED = (
    "test_kernels.py",  # these are about the BPF programs, in emulated guests
    "test_installing.py",  # these run the static build and the package
    "test_deploying.py",
    "test_wheel.py",
    "test_a_file_is_written_without_proc",  # LSan needs /proc
    "test_a_low_limit_gives_a_clear_error[--as",  # ASan reserves terabytes of address space
)


def collect_reports():
    """Has every process that starts from now on write its reports to the directory returned."""
    directory = Path(tempfile.mkdtemp(prefix="pybpf-sanitizers-"))
    directory.chmod(0o1777)  # some tests run pybpf as another user
    atexit.register(shutil.rmtree, directory)
    os.environ["ASAN_OPTIONS"] = f"log_path={directory}/asan"
    os.environ["UBSAN_OPTIONS"] = f"log_path={directory}/ubsan:print_stacktrace=1"
    return directory


def take_reports(directory):
    reports = []
    for path in sorted(directory.iterdir()):
        reports.append(path.read_text(errors="replace"))
        path.unlink()
    return "\n".join(reports)
