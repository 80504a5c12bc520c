"""Ending a wait inside TVM, when the time is up or the user has had enough."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType

Cut = Callable[[str], None]
"""Ends the stream, for the reason given."""


@contextlib.contextmanager
def cut_when_late(seconds: float, cut: Cut) -> Iterator[None]:
    reason, deadline = f"hung: no answer within {seconds:g} s", time.monotonic() + seconds
    timer = threading.Timer(seconds, cut, [reason])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        if time.monotonic() > deadline:  # a destructor may have kept the timer from running
            cut(reason)


@contextlib.contextmanager
def cut_when_interrupted(cut: Cut) -> Iterator[None]:
    """Cut before a signal's exception unwinds: what it frees would wait on the busy device."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {
        int(number): handler
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)
        if in_main_thread and callable(handler := signal.getsignal(number))
    }

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            handlers[number](number, frame)
        except BaseException:
            cut("was interrupted")
            raise

    try:
        for number in handlers:
            signal.signal(number, handle)
        yield
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is handle:  # else the handler has named its successor
                signal.signal(number, handler)
