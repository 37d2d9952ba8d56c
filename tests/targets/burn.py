"""Spends CPU time by the thread's own clock, so that a busy machine changes no count."""

import time


def rounds(seconds):
    """Yields until this thread has used that much more CPU."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        yield


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass
