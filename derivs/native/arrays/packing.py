"""Copies data into the layouts that loops along the rows read fastest."""

from functools import cached_property

import numpy as np

from derivs.native.arrays.frames import PANEL, padded

# Floats in a cache line.
LINE = 8
# So many panels are transposed at a time, which stay in the cache.
_STRIP = 32


class Packed:
    """An array in panels: each holds all entries of `PANEL` rows, so a pass reads memory in order.

    Within a panel the rows are adjacent. The last row is repeated in the padding.
    """

    def __init__(self, array: np.ndarray, row_axis: int) -> None:
        rows = np.moveaxis(array, row_axis, 0)
        self._axis, (self._count, *others) = row_axis, rows.shape
        width = rows[0].size
        room = aligned_zeros(padded(self._count) * spacing(width)).reshape(
            -1, spacing(width), PANEL
        )
        self._panels = np.moveaxis(room[:, :width].reshape(-1, *others, PANEL), -1, 1)
        whole, left = divmod(self._count, PANEL)
        for first in range(0, whole, _STRIP):
            strip = self._panels[first : min(first + _STRIP, whole)]
            strip[:] = rows[first * PANEL :][: len(strip) * PANEL].reshape(strip.shape)
        self._panels[whole:] = rows[-1]
        self._panels[whole:, :left] = rows[whole * PANEL :]

    @property
    def first_panel(self) -> np.ndarray:
        return np.moveaxis(self._panels[0], 0, self._axis)

    @cached_property
    def columns(self) -> np.ndarray:
        """With all rows adjacent, as a lag or BLAS needs them. A single column already has them."""
        if self._panels[0, 0].size == 1:
            return self.first_panel
        others, stride = self._panels.shape[2:], row_stride(self._count)
        room = aligned_zeros(self._panels[0, 0].size * stride).reshape(*others, stride)
        room[..., : padded(self._count)] = np.moveaxis(self._panels, (0, 1), (-2, -1)).reshape(
            *others, -1
        )
        return np.moveaxis(room, -1, self._axis)

    def unpacked(self) -> np.ndarray:
        rows = self._panels.reshape(-1, *self._panels.shape[2:])[: self._count]
        return np.moveaxis(rows, 0, self._axis)


def spacing(width: int) -> int:
    """The floats that a panel takes for each row. Panels should not evict each other."""
    return width + (width % 8 == 0)


def row_stride(rows: int) -> int:
    """An odd number of cache lines, so that columns do not evict each other."""
    return padded(rows) + LINE


def aligned_zeros(length: int) -> np.ndarray:
    room = np.zeros(length + LINE)
    return room[-room.ctypes.data % 64 // 8 :][:length]
