"""Bit operations on arrays of 64-bit hashes."""

import numpy as np
from numpy.typing import NDArray


def permute_bits(values: NDArray[np.uint64], permutation: NDArray[np.int64]) -> NDArray[np.uint64]:
    """Move bit i of each of `values` to position `permutation[i]`, with one lookup table per byte."""
    byte_bits = (np.arange(256, dtype=np.uint64)[:, None] >> np.arange(8, dtype=np.uint64)) & np.uint64(1)
    tables = (np.uint64(1) << permutation.astype(np.uint64)).reshape(8, 8) @ byte_bits.T
    permuted = np.zeros(len(values), np.uint64)
    for table, column in zip(tables, values.view(np.uint8).reshape(-1, 8).T, strict=True):
        permuted |= table[column]
    return permuted
