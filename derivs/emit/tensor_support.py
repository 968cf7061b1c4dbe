"""Holds the source of the helpers that generated Python calls in routines of tensors."""

_SHARED = {
    "_require": """
def _require(name: str, value: Values, shape: tuple[int, ...]) -> None:
    if value.shape != shape or 0 in shape:
        raise ValueError(f"{{name}} has the shape {{value.shape}}, where {{shape}} belongs")
""",
}

NUMPY = _SHARED | {
    "_only_if": """
def _only_if(holds: Values, value: Values, otherwise: float) -> Values:
    return value if holds else {np}.full_like(value, otherwise, {float})[()]
""",
    "_shifted": '''
def _shifted(array: Values, by: tuple[int, ...]) -> Values:
    """Each entry from so many places further on, or 0 if there is none."""
    source = tuple([slice(k, None) if k >= 0 else slice(k) for k in by])
    target = tuple([slice(-k, None) if k <= 0 else slice(-k) for k in by])
    result = {np}.zeros(array.shape)
    result[target] = array[source]
    return result
''',
    "_by_columns": """
def _by_columns(array: Values) -> Values:
    return {np}.asfortranarray(array) if len(array) > 16 > array.shape[-1] else array
""",
    "_gram": '''
def _gram(rows: Values, weights: Values) -> Values:
    """The sum of each row's outer square times its weight. With one sign, it is symmetric work."""
    matrix = rows.T.reshape(-1, len(rows))
    sign = -1.0 if weights.max() <= 0 else 1.0
    if sign > 0 and not weights.min() >= 0:
        total = matrix * weights @ matrix.T
    else:
        root = matrix * {np}.sqrt(sign * weights)
        total = root @ root.T
        total *= sign
    return total.reshape(2 * rows.shape[:0:-1]).T
''',
    "_banded": '''
def _banded(lags: tuple[int, ...], constant: Values, *weights: Values) -> Values:
    """h[t] = constant[t] + the sum of weights[k][t]*h[t - lags[k]], along the first axis."""
    if lags[0] < 0:
        flipped = [x[::-1] for x in (constant, *weights)]
        return _banded(tuple([-lag for lag in lags]), *flipped)[::-1]
    length = len(constant)
    h, pairs = constant.reshape(length, -1).copy(), list(zip(lags, weights, strict=True))
    if h.shape[1] > length:
        for t in range(length):
            h[t] += sum(weight[t].ravel() * h[t - lag] for lag, weight in pairs if lag <= t)
        return h.reshape(constant.shape)
    for k in range(h.shape[1]):
        band = {np}.zeros((max(lags) + 1, length), order="F")
        for lag, weight in pairs:
            band[lag, :-lag] -= weight.reshape(length, -1)[lag:, k]
        h[:, k] = _lapack.dtbtrs(band, h[:, k], uplo="L", diag="U")[0]
    return h.reshape(constant.shape)
''',
    "_entries": '''
def _entries(array: Values, *subscripts: Values) -> Values:
    """Entries counted from 1, and 0 outside the array."""
    pairs = list(zip(subscripts, array.shape, strict=True))
    exists: Values = True
    for i, size in pairs:
        exists = exists & (i >= 1) & (i <= size)
    found = array[tuple((i - 1) % size for i, size in pairs)]
    return found if exists is True else {np}.where(exists, found, 0.0)
''',
    "_contract": '''
def _contract(formula: str, a: Values, b: Values) -> Values:
    """As `einsum`, by one stack of matrix products."""
    left, right, out = formula.replace("->", ",").split(",")
    size = dict(zip(left + right, a.shape + b.shape, strict=True))
    stack = [i for i in out if i in left and i in right]
    inner = [i for i in left if i not in out]
    rows, columns = [i for i in left if i not in right], [i for i in right if i not in left]

    def count(indices: list[str]) -> int:
        return _prod(size[i] for i in indices)

    def matrices(x: Values, own: str, first: list[str], second: list[str]) -> Values:
        x = x.transpose([own.index(i) for i in stack + first + second])
        return x.reshape(*x.shape[: len(stack)], count(first), -1)

    if count(rows) > count(columns):
        # The longer axis should be adjacent in memory.
        return _contract(f"{{right}},{{left}}->{{out}}", b, a)
    order = stack + rows + columns
    result = matrices(a, left, rows, inner) @ matrices(b, right, inner, columns)
    return result.reshape([size[i] for i in order]).transpose([*map(order.index, out)])
''',
    "_Factored": '''
class _Factored:
    """A stack of matrices. Whatever needs the inverse of a singular one is NaN."""

    def __init__(self, matrix: Values, symmetric: bool) -> None:
        self.matrix, self.size, self.root = matrix, matrix.shape[-1], None
        if symmetric and matrix.size == self.size**2:
            root, failed = _lapack.dpotrf(matrix.reshape(self.size, -1).T)
            self.root = None if failed else root
        if self.root is None:
            self._sign, self._logdet = {np}.linalg.slogdet(matrix)
        else:
            self._sign = {np}.ones(matrix.shape[:-2])
            self._logdet = 2 * {np}.log(self.root.diagonal()).sum() * self._sign
        # NaN for each singular matrix, which is replaced so that the others are solved.
        self._weights = 1.0
        if not (is_regular := {np}.isfinite(self._logdet)[..., None, None]).all():
            self.matrix = {np}.where(is_regular, matrix, {np}.eye(self.size))
            self._weights = {np}.where(is_regular, 1.0, {np}.nan)

    def sign(self) -> Values:
        return self._sign

    def logdet(self) -> Values:
        return self._logdet

    def definite(self) -> Values:
        if self.root is not None:
            return 1.0 * {np}.isfinite(self._logdet)
        least = {np}.linalg.eigvalsh(self.matrix)[..., 0]
        return 1.0 * ({np}.isfinite(self._logdet) & (least > 0))

    def inverse(self) -> Values:
        if self.root is None:
            return {np}.linalg.inv(self.matrix) * self._weights
        upper = _lapack.dpotri(self.root)[0]
        return (upper + {np}.triu(upper, 1).T).reshape(self.matrix.shape)

    def solve(self, right: Values, transposed: bool = False) -> Values:
        """The right side's last axis meets the matrix."""
        columns = right.reshape(*self.matrix.shape[:-2], -1, self.size).mT
        if self.root is not None:
            found = _lapack.dpotrs(self.root, columns.reshape(self.size, -1))[0]
        else:
            matrix = self.matrix.mT if transposed else self.matrix
            found = {np}.linalg.solve(matrix, columns) * self._weights
        return found.mT.reshape(right.shape)
''',
    "_recur": '''
def _recur(step: Values, shapes: list[tuple[int, ...]], backwards: bool = False) -> Values:
    """The arrays whose terms at t, counted from 1, are step(t, arrays)."""
    arrays = [{np}.zeros(shape) for shape in shapes]
    for t in range(1, shapes[0][0] + 1)[:: -1 if backwards else 1]:
        for array, term in zip(arrays, step(t, arrays), strict=True):
            array[t - 1] = term
    return arrays
''',
}

JAX = _SHARED | {
    "_shifted": '''
def _shifted(array: Values, by: tuple[int, ...]) -> Values:
    """Each entry from so many places further on, or 0 if there is none."""
    padded = {np}.pad(array, [(max(-k, 0), max(k, 0)) for k in by])
    pairs = zip(by, array.shape, strict=True)
    return padded[tuple(slice(max(k, 0), max(k, 0) + length) for k, length in pairs)]
''',
    "_by_columns": """
def _by_columns(array: Values) -> Values:
    return array
""",
    "_entries": NUMPY["_entries"].replace("found = array[", "found = {np}.asarray(array)["),
    "_contract": """
def _contract(formula: str, a: Values, b: Values) -> Values:
    return {np}.einsum(formula, a, b)
""",
    "_Factored": '''
class _Factored:
    """A stack of matrices. Whatever needs the inverse of a singular one is not finite."""

    def __init__(self, matrix: Values, symmetric: bool) -> None:
        self.matrix = matrix

    def sign(self) -> Values:
        return _jax.lax.stop_gradient({np}.linalg.slogdet(self.matrix)[0])

    def logdet(self) -> Values:
        return {np}.linalg.slogdet(self.matrix)[1]

    def definite(self) -> Values:
        root = {np}.linalg.cholesky(_jax.lax.stop_gradient(self.matrix))
        return 1.0 * {np}.isfinite(root).all(axis=(-2, -1))

    def inverse(self) -> Values:
        return {np}.linalg.inv(self.matrix)

    def solve(self, right: Values, transposed: bool = False) -> Values:
        """The right side's last axis meets the matrix."""
        columns = right.reshape(*self.matrix.shape[:-2], -1, right.shape[-1]).mT
        found = {np}.linalg.solve(self.matrix.mT if transposed else self.matrix, columns)
        return found.mT.reshape(right.shape)
''',
    "_recur": '''
def _recur(step: Values, shapes: list[tuple[int, ...]], backwards: bool = False) -> Values:
    """The arrays whose terms at t, counted from 1, are step(t, arrays)."""
    length = shapes[0][0]

    def advance(k: Values, arrays: Values) -> Values:
        t = length - k if backwards else k + 1
        return [a.at[t - 1].set(term) for a, term in zip(arrays, step(t, arrays), strict=True)]

    return _jax.lax.fori_loop(0, length, advance, [{np}.zeros(shape) for shape in shapes])
''',
}
