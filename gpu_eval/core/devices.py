"""Making a GPU current without touching any other."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .threads import THREAD_NAME


@contextmanager
def on_device(number: int) -> Iterator[Any]:
    """A context in which that GPU is current. It gives CuPy's `Device`.

    CuPy's own would end by selecting GPU 0 in a thread that had none, which opens a context there.
    Such a thread gets back to having none. If it is one of ours it keeps this GPU, since whatever
    it frees or awaits later would otherwise open GPU 0 as well.
    """
    from cupy.cuda import Device, driver, runtime

    previous = runtime.getDevice()  # This also initialises the driver, for the next line.
    had_context = bool(driver.ctxGetCurrent())
    runtime.setDevice(number)
    try:
        yield Device(number)
    finally:
        if had_context:
            runtime.setDevice(previous)
        elif not threading.current_thread().name.startswith(THREAD_NAME):
            driver.ctxSetCurrent(0)
