"""Factors and solves as LAPACK does, in plain loops.

On a small matrix these take less time than LAPACK's call, and wake none of its threads.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from derivs.native.llvm.ir import ONE, ZERO, Function
from derivs.native.llvm.vectors import Lanes, Mask, Vector, fma, sqrt, where


class SmallMatrix:
    """It is stored by columns, and its factors take its place. Pivots count from 1."""

    def __init__(self, f: Function, entries: str, pivots: str, size: str) -> None:
        self.f, self.one, self.entries, self.pivots, self.size = f, Lanes(f), entries, pivots, size

    def cholesky(self) -> Mask:
        """Of the lower triangle. Tell whether it is definite."""
        f, least = self.f, ["double 1.0"]
        with f.repeat(ZERO, self.size, 1, least) as k:
            root = sqrt(self[k, k])
            least[:] = where(root > 0, self.one.spread(least[0]), 0).parts
            self[k, k] = root
            self._eliminate(k, root, is_symmetric=True)
        return self.one.spread(least[0]) > 0

    def lu(self) -> None:
        f = self.f
        with f.repeat(ZERO, self.size) as k:
            best = [k, *abs(self[k, k]).parts]
            with f.loop(self._after(k), self.size, 1, best) as i:
                size = abs(self[i, k])
                [is_larger] = (size > self.one.spread(best[1])).parts
                best[:] = map(partial(f.select, is_larger), (i, *size.parts), tuple(best))
            f.store(f.cast(self._after(best[0]), "i32", "trunc"), self.pivots, k)
            with f.repeat(ZERO, self.size) as j:
                self._swap(self._column(self.entries, j), k, best[0])
            self._eliminate(k, where(self[k, k].equals(0), 1, self[k, k]), is_symmetric=False)

    def solve_by_cholesky(self, sides: str, count: str) -> None:
        with self._each_column(sides, count) as x:
            self._substitute(x, is_lower=True, is_transposed=False, is_unit=False)
            self._substitute(x, is_lower=False, is_transposed=True, is_unit=False)

    def solve_by_lu(self, sides: str, count: str, is_transposed: bool) -> None:
        with self._each_column(sides, count) as x:
            if not is_transposed:
                self._permute(x, is_forward=True)
            for is_lower in (True, False):
                self._substitute(x, is_lower, is_transposed, is_unit=is_lower != is_transposed)
            if is_transposed:
                self._permute(x, is_forward=False)

    def __getitem__(self, at: tuple[str, str]) -> Vector:
        return self.one.load(self._column(self.entries, at[1]), at[0])

    def __setitem__(self, at: tuple[str, str], value: Vector) -> None:
        self.one.store(value, self._column(self.entries, at[1]), at[0])

    def _eliminate(self, k: str, pivot: Vector, is_symmetric: bool) -> None:
        f, after = self.f, self._after(k)
        with f.loop(after, self.size) as i:
            self[i, k] = self[i, k] / pivot
        with f.loop(after, self.size) as j:
            multiple = -(self[j, k] if is_symmetric else self[k, j])
            with f.repeat(j if is_symmetric else after, self.size) as i:
                self[i, j] = fma(self[i, k], multiple, self[i, j])

    def _substitute(self, x: str, is_lower: bool, is_transposed: bool, is_unit: bool) -> None:
        """Solve with one triangle of the factors, or of their transpose."""
        f, one = self.f, self.one
        with self._each_row(is_lower) as j:
            known = one.load(x, j) if is_unit else one.load(x, j) / self[j, j]
            one.store(known, x, j)
            with f.loop(*((self._after(j), self.size) if is_lower else (ZERO, j))) as i:
                entry = self[j, i] if is_transposed else self[i, j]
                one.store(fma(-entry, known, one.load(x, i)), x, i)

    def _permute(self, x: str, is_forward: bool) -> None:
        f = self.f
        with self._each_row(is_forward) as i:
            self._swap(x, i, f.binary("sub", f.cast(f.load(self.pivots, i), "i64", "sext"), ONE))

    def _swap(self, x: str, i: str, j: str) -> None:
        first, second = self.f.load(x, i), self.f.load(x, j)
        self.f.store(second, x, i)
        self.f.store(first, x, j)

    @contextmanager
    def _each_row(self, is_forward: bool) -> Iterator[str]:
        with self.f.repeat(ZERO, self.size) as k:
            yield k if is_forward else self.f.binary("sub", self.size, self._after(k))

    @contextmanager
    def _each_column(self, matrix: str, count: str) -> Iterator[str]:
        with self.f.repeat(ZERO, count) as j:
            yield self._column(matrix, j)

    def _column(self, matrix: str, j: str) -> str:
        return self.f.offset(matrix, self.f.binary("mul", j, self.size))

    def _after(self, k: str) -> str:
        return self.f.binary("add", k, ONE)
