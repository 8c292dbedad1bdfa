"""From a batch's chunks to its keys, laid out part by part."""

import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from .contract import Array, Chunk, Scores
from .keys import codec_for
from .rows import Rows
from .workers import BLOCK, Workers, blocks

Pieces = Sequence[Callable[[], Iterable[Chunk]]]


def on_host(values: Array) -> Array:
    return values if isinstance(values, np.ndarray) else values.get()


def load_keys(rows: Rows, scores: Scores, pieces: Pieces, ordered: bool, workers: Workers) -> Array:
    """Return (models, rows) keys. Unless `ordered`, rows within a part are in any order."""
    codec, loops = codec_for(scores.dtype), workers.compiled
    keys = workers.buffer("keys", scores.models * len(rows), codec.key).reshape(scores.models, -1)
    positions = None if rows.slices is None else rows.positions
    # A long column is split while each block is in the cache; short ones, all at once afterwards.
    splitting = len(rows) > BLOCK and scores.models == 1 and positions is None and not ordered

    encode = functools.partial(codec.encode, loops=loops)

    def load(piece: Callable[[], Iterable[Chunk]]) -> None:
        for model, start, chunk in piece():
            values = on_host(chunk)
            for block in blocks(values.size, 4 * BLOCK):
                here = slice(start + block.start, start + block.stop)
                if positions is not None:
                    staged = np.empty(block.stop - block.start, codec.key)
                    keys[model][positions[here]] = encode(values[block], staged)
                elif splitting:
                    rows.split_into_parts(values[block], here.start, encode, keys[0])
                else:
                    encode(values[block], keys[model, here])

    workers.map(load, pieces)
    if positions is None and not splitting:
        rows.swap_into_parts(keys)
    return keys
