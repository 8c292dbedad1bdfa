"""Arrays of numbers, which may be NumPy's on the host or CuPy's on a device."""

from typing import Any

from numpy.typing import NDArray

from .devices import on_device

Array = NDArray[Any]


def is_on_device(values: Any) -> bool:
    return type(values).__module__.startswith("cupy")


def on_host(values: Any) -> Any:
    if not is_on_device(values):
        return values
    with on_device(values.device.id):
        return values.get()


def read_only(values: Array) -> Array:
    """Numba would compile a loop again for an array that differs only in that."""
    view = values.view()
    view.flags.writeable = False
    return view
