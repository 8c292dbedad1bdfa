"""Prints which build of CuPy the NVIDIA driver takes, 12 or 13; or nothing without a GPU."""

import ctypes
from contextlib import suppress

with suppress(OSError):
    driver, version = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    if driver.cuInit(0) == 0 and driver.cuDriverGetVersion(ctypes.byref(version)) == 0:
        print(12 if version.value < 13000 else 13)
