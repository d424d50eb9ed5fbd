"""Python code that the library calls, with the exceptions and signals that must get past it."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from ._library import CALLBACKS, Handle, call

# Those whose handlers commonly raise an exception.
SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, n)]


def hears_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


class _Entry:
    """Where C enters Python. No exception can cross C, so it is kept and the call cancelled."""

    def __init__(self, relay: Relay, target: Callable[..., int]) -> None:
        self.relay, self.target = relay, target

    def __call__(self, *arguments: object) -> int:
        try:
            if self.relay.exception is None:
                return self.target(*arguments)
        except BaseException as exception:
            self.relay.exception = exception
        return 1


class _Handler:
    """A signal that came while C ran is handled at an entry's first instruction, before its `try`,
    where ctypes would swallow the exception. This stand-in for the handler keeps it instead."""

    def __init__(self, original: Callable[[int, FrameType | None], object]) -> None:
        self.original = original

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.original(number, frame)
        except BaseException as exception:
            if frame is None or frame.f_code is not _Entry.__call__.__code__:
                raise
            frame.f_locals["self"].relay.exception = exception


class Relay:
    """Surrounds a call that may call back, and raises afterwards what a callback raised."""

    def __init__(self) -> None:
        self.exception: BaseException | None = None
        self._handlers: dict[int, _Handler] = {}
        self._pointers: list[object] = []

    def pointer(self, kind: str, target: Callable[..., int]) -> Any:
        """A C function of one of the CALLBACKS, which lasts until the block ends."""
        if not self._pointers and hears_signals():
            for number in SIGNALS:
                original = signal.getsignal(number)
                if callable(original) and not isinstance(original, _Handler):
                    self._handlers[number] = _Handler(original)
                    signal.signal(number, self._handlers[number])
        self._pointers.append(CALLBACKS[kind](_Entry(self, target)))
        return self._pointers[-1]

    def __enter__(self) -> Relay:
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            present: Any = signal.signal(number, handler.original)
            if present is not handler:  # a callback has set its own
                signal.signal(number, present)
        self._pointers.clear()
        if self.exception is not None:
            try:
                self.exception.__suppress_context__ = True
                raise self.exception
            finally:
                self.exception = None


def call_aside(model: Handle, name: str, *arguments: object) -> None:
    """Makes a call that fits copies of `model` on many threads. Only the main thread hears signals,
    so it does no fitting: it waits, and passes an exception on as the model's interrupt."""
    if not hears_signals():
        return call(name, *arguments)
    stopping, done = threading.Event(), threading.Event()
    interrupt = CALLBACKS["interrupt"](lambda _: stopping.is_set())
    failures: list[BaseException] = []

    def work() -> None:
        try:
            call("model_set_interrupt", model, interrupt, None)
            call(name, *arguments)
        except BaseException as failure:
            failures.append(failure)
        done.set()

    worker = threading.Thread(target=work, name="mlcore")
    try:
        worker.start()
        while not done.wait(0.1):  # a signal that another thread receives does not end a wait
            pass
    finally:
        stopping.set()
        if worker.is_alive():
            worker.join()
    if failures:
        raise failures.pop()


class Progress(NamedTuple):
    """What a fit's callback sees. A number that the fit does not yield is NaN."""

    epoch: int
    epochs: int
    rows_done: int
    rows: int
    updates: int
    loss: float
    validation_loss: float
    learning_rate: float


class Display:
    """Shows progress on stderr: a line that is redrawn on a terminal, and few lines in a log."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._due = 0.0
        self._waiting: Progress | None = None
        self._is_open = False

    def update(self, progress: Progress) -> None:
        self._waiting = progress
        if time.monotonic() >= self._due:
            self._draw(progress)

    def _draw(self, p: Progress) -> None:
        line = f"epoch {p.epoch}/{p.epochs}" if p.epochs else f"epoch {p.epoch}"
        if p.rows_done < p.rows:
            line += f"  {p.rows_done / p.rows:.0%}"
        for name, value in ("loss", p.loss), ("validation loss", p.validation_loss):
            line += f"  {name} {value:.4g}" if value == value else ""
        sys.stderr.write(f"\r{line}\x1b[K" if self._is_terminal else line + "\n")
        sys.stderr.flush()
        self._due = time.monotonic() + (0.1 if self._is_terminal else 1)
        self._waiting, self._is_open = None, self._is_terminal

    def close(self) -> None:
        if self._waiting:
            self._draw(self._waiting)
        if self._is_open:
            sys.stderr.write("\n")
