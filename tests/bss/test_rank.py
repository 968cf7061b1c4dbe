"""More sensors than sources."""

import warnings

import numpy as np
import pytest

from derivs import InputError, bss
from derivs.bss import inputs, rank

pytestmark = pytest.mark.filterwarnings("error")


def mixture(channels, sources, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    s = rng.laplace(size=(3000, sources))
    x = s @ rng.normal(size=(sources, channels))
    return x + noise * x.std(axis=0) * rng.normal(size=x.shape), s


def worst_match(s, y):
    assert y.shape == s.shape
    return np.abs(np.corrcoef(s.T, y.T)[: s.shape[1], s.shape[1] :]).max(axis=1).min()


@pytest.mark.parametrize(
    "stored",
    [
        lambda x: np.char.mod("%.5g", x).astype(float),
        lambda x: x,
        np.float32,
        lambda x: x.round(2),
        lambda x: np.round(1000 * x).astype("i2"),
    ],
)
def test_an_average_reference_and_rounding_are_no_source(stored):
    x, s = mixture(4, 3)
    x = stored(x - x.mean(axis=1, keepdims=True))
    separator = bss.LinearICA().fit(x)
    y = separator.transform(x)
    assert worst_match(s, y) > 0.995
    assert len(separator.get_feature_names_out()) == separator.n_components_ == 3
    np.testing.assert_allclose(separator.inverse_transform(y), x, atol=0.01 * x.std())


@pytest.mark.parametrize(("channels", "sources"), [(3, 2), (16, 4)])
def test_spare_channels_show_the_noise(channels, sources):
    x, s = mixture(channels, sources, noise=0.03)
    separator = bss.LinearICA().fit(x)
    assert worst_match(s, separator.transform(x)) > 0.98
    np.testing.assert_allclose(separator.noise_, 0.03 * x.std(axis=0), rtol=0.15)


def test_weak_directions_of_a_square_mixture_are_kept():
    for seed in range(60):
        x = inputs.standardise(mixture(size := 2 + seed % 15, size, seed=seed)[0].T)[0]
        assert len(rank.principal(x, None, np.zeros(size), None).basis) == size


def test_a_quiet_source_is_kept():
    s = mixture(3, 3)[1]
    x = s * [1, 1, 1e-4] @ [[1, 0.5, 0.2], [0.3, 1, 0.5], [0.4, -0.3, 1]]
    assert worst_match(s, bss.LinearICA().fit_transform(x)) > 0.99


def test_a_given_number_is_kept_to_unless_it_is_above_the_rank():
    x, s = mixture(4, 2, noise=0.03)
    assert worst_match(s, bss.LinearICA(n_components=2).fit_transform(x)) > 0.98
    with pytest.raises(InputError, match=r"n_components: it is 3, above the rank .* is 2"):
        bss.LinearICA(n_components=3).fit(mixture(4, 2)[0])
    with pytest.raises(InputError, match="above the rank"):
        bss.PostNonlinearICA(n_components=5).fit(x)


def test_declared_noise_is_no_source():
    x = mixture(4, 3, seed=1)[0]
    x += 0.3 * np.random.default_rng(0).normal(size=x.shape)
    with warnings.catch_warnings(action="ignore", category=bss.SeparationWarning):
        assert bss.LinearICA(noise=0.3).fit(x).n_components_ == 3


def test_too_few_components_are_doubted():
    with pytest.warns(bss.SeparationWarning, match="more sources than the 1 asked for"):
        bss.LinearICA(n_components=1).fit(mixture(3, 2)[0])


def test_a_spare_distorting_sensor():
    s = np.random.default_rng(0).uniform(-1.7, 1.7, (1000, 2))
    a, b, c = (s @ [[0.8, 0.5, -0.6], [0.6, -0.8, 0.8]]).T
    x = np.column_stack([np.tanh(a), np.exp(b), c**3 + c])
    separator = bss.PostNonlinearICA().fit(x)
    assert worst_match(s, separator.transform(x)) > 0.995
    assert (len(separator.compensators_), separator.mixing_.shape) == (3, (3, 2))
