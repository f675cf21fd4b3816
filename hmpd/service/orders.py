"""What people have told the daemon. Orders enter the loop in the sample, and so are recorded."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import psutil

from hmpd.errors import HmpdError, InputError
from hmpd.linux.kernel import LinuxKernel
from hmpd.model import Sample, ThreadSample

MAX_PINS = 1024

_kernel = cache(LinuxKernel)


class Pin(NamedTuple):
    place: str
    thread: bool  # only this thread, and not all of its process
    task: psutil.Process  # it holds the start time, so a reused id is noticed


class Orders:
    def __init__(self) -> None:
        self.paused = False
        self.pins: dict[int, Pin] = {}

    def pin(self, target: int, place: str, thread: bool) -> None:
        if target not in self.pins and len(self.pins) >= MAX_PINS:
            raise HmpdError(f"there are {MAX_PINS} pins already, which is the limit")
        try:
            self.pins[target] = Pin(place, thread, psutil.Process(target))
        except psutil.Error:
            raise InputError(f"there is no process or thread {target}") from None

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """If the block raises an error, the pins are put back as they were before it."""
        before = dict(self.pins)
        try:
            yield
        except HmpdError:
            self.pins = before
            raise

    def release(self, target: int) -> list[int]:
        """Drop the pin on a thread, or on a process and its threads. Returns the ids."""
        ids = {target}
        if process_of(target) == target:
            ids.update(tid for tid in self.pins if process_of(tid) == target)
        return [tid for tid in sorted(ids) if self.pins.pop(tid, None)]

    def mark(self, sample: Sample) -> Sample:
        threads = sample.threads
        if self.pins:
            self.pins = {target: pin for target, pin in self.pins.items() if pin.task.is_running()}
            threads = [thread._replace(pin=self._place(thread)) for thread in threads]
        return sample._replace(threads=threads, paused=self.paused)

    def _place(self, thread: ThreadSample) -> str | None:
        if pin := self.pins.get(thread.tid):
            return pin.place
        pin = self.pins.get(thread.pid)
        return pin.place if pin and not pin.thread else None


def process_of(tid: int) -> int | None:
    status = _kernel().status(tid)
    return status.pid if status else None
