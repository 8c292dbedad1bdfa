"""What compiled loops are written with.

Their indexes are unsigned throughout, which spares Numba its check for negative ones. Long arrays
are made outside them, by NumPy, which asks for huge pages where Numba faults in each small one.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from .caching import ForgivingCache

index = numba.uint64
AHEAD = 64  # How many steps before its use a value is prefetched.


def loop(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator: compile on first use, release the GIL, and keep the code on disk."""

    def compile(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(Exception):  # There may be nowhere to keep a cache.
            compiled._cache = ForgivingCache(function)  # As `cache=True` does with Numba's own.
        return compiled

    return compile


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(context: Any, values: Any, at: Any) -> tuple[Any, Any]:
    """Start loading `values[at]` into the L2 cache, which keeps more misses in flight than L1."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        builder.call(prefetch, [address, flag(0), flag(2), flag(1)])  # Read; L2; data.
        return context.get_dummy_value()

    return numba.void(values, at), generate


@intrinsic  # type: ignore[untyped-decorator]
def add_side_by_side(context: Any, sums: Any, at: Any, terms: Any) -> tuple[Any, Any]:
    """`sums[at : at + len(terms)] += terms` for a tuple of floats, as one vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[2])
        added = ir.VectorType(values[0].type, len(values))(None)
        for lane, value in enumerate(values):
            added = builder.insert_element(added, value, ir.IntType(32)(lane))
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), added.type.as_pointer())
        builder.store(builder.fadd(builder.load(pointer, align=8), added), pointer, align=8)
        return context.get_dummy_value()

    return numba.void(sums, at, terms), generate


def window_search(width: int, skipped: int = 0) -> Any:
    """Makes a function of `keys`, `start` and `key`, for loops to call. It tells how many of
    `keys[start + skipped : start + width]` are before `key`, and how many before or on it.

    Written as vector code for LLVM to fit to the processor: Numba does not vectorise short loops.
    """

    @intrinsic  # type: ignore[untyped-decorator]
    def in_window(context: Any, keys: Any, start: Any, key: Any) -> tuple[Any, Any]:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array, offset, needle = arguments
            vector, lane = ir.VectorType(needle.type, width), ir.IntType(32)
            data = context.make_array(signature.args[0])(context, builder, array).data
            pointer = builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())
            window = builder.load(pointer, align=1)
            single = builder.insert_element(vector(None), needle, lane(0))
            spread = builder.shuffle_vector(single, single, ir.VectorType(lane, width)(None))
            masks = [builder.icmp_unsigned(test, window, spread) for test in ("<", "<=")]
            counted = ir.IntType(width)((1 << width) - (1 << skipped))
            bits = [builder.and_(builder.bitcast(mask, counted.type), counted) for mask in masks]
            wide = [builder.ctpop(builder.zext(each, ir.IntType(64))) for each in bits]
            return context.make_tuple(builder, signature.return_type, wide)

        return numba.types.UniTuple(index, 2)(keys, start, keys.dtype), generate

    return in_window
