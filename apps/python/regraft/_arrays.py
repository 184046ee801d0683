"""Tensors to and from NumPy. This module is imported only once an array is needed."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regraft._core import Memory
from regraft._elements import ElementType


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def _shifts(dtype: ElementType) -> NDArray[np.uint8]:
    return np.arange(0, 8, dtype.bits, dtype=np.uint8)


def view(memory: Memory, dtype: ElementType, shape: list[int]) -> NDArray[Any]:
    if dtype.bits >= 8:
        return np.ndarray(shape, dtype.dtype, memory)
    # NumPy has no packed types, so these are copied.
    codes = (np.frombuffer(memory, np.uint8)[:, None] >> _shifts(dtype)) & ((1 << dtype.bits) - 1)
    return _read_only(codes.ravel()[: np.prod(shape, dtype=int)].view(dtype.dtype).reshape(shape))


def of_strings(strings: list[str], shape: list[int]) -> NDArray[Any]:
    return _read_only(np.array(strings, object).reshape(shape))


def _whole_memory(array: NDArray[Any], dtype: ElementType) -> Memory | None:
    """The tensor that the array is a mere reshape of, if there is one."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not isinstance(owner, Memory) or owner.dtype != dtype or not array.flags.c_contiguous:
        return None
    return owner if memoryview(owner).nbytes == array.nbytes else None


def parts(given: ArrayLike) -> tuple[int, tuple[int, ...], object]:
    """The element type, the shape, and the strings or a buffer of the bytes."""
    array = np.asarray(given)
    dtype = ElementType(array.dtype)
    if dtype.name == "string":
        return dtype, array.shape, array.ravel().tolist()
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    if memory := _whole_memory(array, dtype):
        return dtype, array.shape, memory
    data = array.ravel().view(np.uint8)
    if dtype.bits < 8:
        shifts = _shifts(dtype)
        codes = np.pad(data & ((1 << dtype.bits) - 1), (0, -data.size % shifts.size)).reshape(-1, shifts.size)
        data = np.bitwise_or.reduce(codes << shifts, axis=1)
    return dtype, array.shape, data
