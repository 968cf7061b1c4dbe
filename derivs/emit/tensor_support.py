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
    "_unless_infinite": """
def _unless_infinite(value: Values, otherwise: Values) -> Values:
    if (entries := value.ravel("K"))[entries.argmax()] < {np}.inf:
        return value
    return {np}.where(value < {np}.inf, value, otherwise)
""",
    "_log_cosh": """
def _log_cosh(x: Values) -> Values:
    twice = {np}.log1p({np}.sinh(x)**2)
    if twice.max() < {np}.inf:
        return 0.5 * twice
    return {np}.where(twice < {np}.inf, 0.5 * twice, abs(x) - {np}.log(2))
""",
    "_by_halves": '''
def _by_halves(mean: Callable[..., Values], *samples: Values) -> Values:
    """A mean over the samples, from that over each half."""
    half, n = len(samples[0]) // 2, len(samples[0])

    def joined(a: Values, b: Values) -> Values:
        if isinstance(a, tuple):
            return tuple(map(joined, a, b))
        return half / n * a + (n - half) / n * b

    return joined(mean(*[x[:half] for x in samples]), mean(*[x[half:] for x in samples]))
''',
    "_dot": '''
def _dot(a: Values, b: Values) -> Values:
    """The sum of the products of all entries, with no copy of either array."""
    if a.flags.c_contiguous and b.flags.c_contiguous:
        return {np}.vdot(a, b)
    if a.flags.f_contiguous and b.flags.f_contiguous:
        return {np}.vdot(a.T, b.T)
    return {np}.einsum(a, range(a.ndim), b, range(b.ndim), ())
''',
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
    return {np}.asfortranarray(array) if len(array) > 4 * array.shape[-1] else array
""",
    "_gram": '''
def _gram(rows: Values, weights: Values) -> Values:
    """The sum of each row's outer square times its weight. With one sign, it is half the work."""
    matrix = rows.T.reshape(-1, len(rows))
    if len(matrix) < 32 or not (weights.max() <= 0 or weights.min() >= 0):
        total = matrix * weights @ matrix.T
    else:
        root = matrix * {np}.sqrt(abs(weights))
        total = root @ root.T
        total *= {np}.sign(weights.sum())
    return total.reshape(2 * rows.shape[:0:-1]).T
''',
    "_banded": '''
def _banded(lags: tuple[int, ...], constant: Values, *weights: Values) -> Values:
    """h[t] = constant[t] + the sum of weights[k][t]*h[t - lags[k]], along the first axis."""
    arrays = [{np}.asarray(w) for w in weights]
    if lags[0] < 0:
        flipped = [x[::-1] if x.ndim else x for x in (constant, *arrays)]
        return _banded(tuple([-lag for lag in lags]), *flipped)[::-1].copy("K")
    length, pairs = len(constant), list(zip(lags, arrays, strict=True))
    h = constant.reshape(length, -1)
    if h.shape[1] > length:
        h = constant.copy()
        for t in range(length):
            h[t] += sum((w[t] if w.ndim else w) * h[t - lag] for lag, w in pairs if lag <= t)
        return h
    band, found = {np}.zeros((max(lags) + 1, length), order="F"), []
    # Series that have the same weights are solved together.
    is_shared = not any([w.ndim for w in arrays])
    for k in [slice(None)] if is_shared else range(h.shape[1]):
        for lag, w in pairs:
            band[lag, :-lag] = -w.reshape(length, -1)[lag:, k] if w.ndim else -w
        found.append(_lapack.dtbtrs(band, h[:, k], uplo="L", diag="U")[0])
    return (found[0] if is_shared else {np}.array(found).T).reshape(constant.shape)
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
        if not {np}.vdot(self._logdet, self._logdet) < {np}.inf:
            is_regular = {np}.isfinite(self._logdet)[..., None, None]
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
        both = upper + upper.T
        {np}.fill_diagonal(both, upper.diagonal())
        return both.reshape(self.matrix.shape)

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
    "_dot": """
def _dot(a: Values, b: Values) -> Values:
    return {np}.vdot(a, b)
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
