"""The separators against the sources that made their data."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from derivs import InputError, bss

pytestmark = pytest.mark.filterwarnings("error")

MIXING = np.array([[1, 0.6], [0.7, 1]]) / 1.2
SMOOTH = signal.ellip(5, 1, 20, 0.1)[1], signal.ellip(5, 1, 20, 0.2)[1]
KINDS = [
    bss.LinearICA,
    bss.PostNonlinearICA,
    bss.ConvolutiveICA,
    bss.WienerInverter,
    bss.SquareLawICA,
]


def white(samples, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.uniform(-1.7, 1.7, samples), rng.laplace(0, 0.7, samples)])


def coloured(denominators, samples, seed=0):
    rng = np.random.default_rng(seed)
    s = [signal.lfilter([1], a, rng.standard_normal(samples + 999))[999:] for a in denominators]
    return np.transpose(s) / np.std(s, axis=1)


def distorted(u):
    return np.column_stack([np.tanh(2 * u[:, 0]) + 0.1 * u[:, 0], u[:, 1] ** 3 + 0.1 * u[:, 1]])


def decibels(s, y, delays=(0,)):
    """The SNR of the worst source, against its best match."""
    count = s.shape[1]
    matches = [np.corrcoef(s[30:-30].T, np.roll(y, k, 0)[30:-30].T)[:count, count:] for k in delays]
    return -10 * np.log10(1 - np.square(matches).max(axis=(0, 2)).min() + 1e-16)


def test_linear_mixtures_in_any_units():
    s = np.hstack([white(8000), white(8000, 1)[:, :1] ** 2])
    mixing = np.array([[1, 0.5, -0.3], [0.4, 1, 0.5], [-0.5, 0.2, 1]]) * [[1e-150], [1], [1e150]]
    x = (s + 100) @ mixing.T
    separator = bss.LinearICA().fit(x)
    y = separator.transform(x)
    assert decibels(s, y) > 30
    assert np.all(np.diag(np.corrcoef(s.T, y.T)[:3, 3:]) > 0.99), "in order, and upright"
    np.testing.assert_allclose(y.std(axis=0), 1)
    np.testing.assert_allclose(separator.mixing_ / mixing / s.std(axis=0), 1, atol=0.1)
    np.testing.assert_allclose(separator.inverse_transform(y), x)


def test_post_nonlinear_mixtures_new_data_and_repeats():
    s, new = white(2000), white(2000, 1)
    x = distorted(s @ MIXING.T)
    separator = bss.PostNonlinearICA().fit(x)
    assert decibels(new, separator.transform(distorted(new @ MIXING.T))) > 20
    z = np.column_stack([g(row) for g, row in zip(separator.compensators_, x.T, strict=True)])
    assert decibels(s @ MIXING.T, z) > 25
    np.testing.assert_allclose(z @ separator.components_.T, separator.transform(x), atol=1e-12)
    np.testing.assert_array_equal(bss.PostNonlinearICA().fit_transform(x), separator.transform(x))


def test_two_uniform_sources_are_not_lost_to_a_wild_look_alike():
    s = np.random.default_rng(4).uniform(-1.7, 1.7, (2000, 2))
    assert decibels(s, bss.PostNonlinearICA().fit_transform(distorted(s @ MIXING.T))) > 22


def test_coarsely_quantised_and_clipped_sensors():
    s = white(3000)
    x = np.round(40 * np.tanh(0.6 * s @ MIXING.T)).clip(-36, 36)
    assert decibels(s, bss.PostNonlinearICA().fit_transform(x)) > 12


@pytest.mark.parametrize("kind", [bss.LinearICA, bss.PostNonlinearICA])
def test_gaussian_sources_of_different_spectra(kind):
    s = coloured([[1, -0.9], [1, -0.6, 0.64]], 2000)
    x = s @ MIXING.T if kind is bss.LinearICA else distorted(s @ MIXING.T)
    assert decibels(s, kind(markov_order=2).fit_transform(x)) > 22


def test_convolutive_mixtures():
    s = white(3000)
    taps = np.array([[[0.4, 0.2], [-0.3, 1]], [[1, 0.5], [0.5, 0.3]], [[-0.3, 0.2], [0.2, -0.1]]])
    x = distorted(sum(np.roll(s, lag, 0) @ tap.T for lag, tap in enumerate(taps)) / 1.2)
    assert decibels(s, bss.ConvolutiveICA(15).fit_transform(x), range(-8, 9)) > 20


def test_wiener_systems_of_either_phase_column_by_column():
    s = np.random.default_rng(0).uniform(-1.7, 1.7, (1500, 2))
    filters = [0.5, 1, -0.4], [1, 0.6, 0.3]
    x = distorted(
        np.transpose([np.convolve(*pair, "same") for pair in zip(s.T, filters, strict=True)])
    )
    inverter = bss.WienerInverter().fit(x)
    y = inverter.transform(x)
    assert decibels(s, y, range(-8, 9)) > 24
    expected = np.convolve(inverter.compensators_[1](x[:, 1]), inverter.filters_[1], "same")
    np.testing.assert_allclose(y[:, 1], expected, atol=1e-12)


def test_squared_sensors_and_new_data():
    s, new = coloured(SMOOTH, 500), coloured(SMOOTH, 1200, seed=1)
    mixing = np.array([[1, -0.5], [0.3, 1]])
    separator = bss.SquareLawICA().fit((s @ mixing.T) ** 2)
    assert decibels(new, separator.transform((new @ mixing.T) ** 2)) > 35
    assert decibels(new @ mixing.T, separator.unsquare((new @ mixing.T) ** 2)) > 50


def test_the_greedy_rule_on_an_easy_case():
    s = np.sin(np.outer(np.arange(600), [0.05, 0.13])) + 1e-5 * white(600)
    y = bss.SquareLawICA(4, sign_rule="greedy").fit_transform((s @ MIXING.T) ** 2)
    assert decibels(s, y) > 25


GAUSSIAN = np.random.default_rng(0).standard_normal((1000, 2))
DOUBTS = {
    "few": (bss.LinearICA(), white(60) @ MIXING.T, "too few"),
    "white": (bss.LinearICA(), GAUSSIAN @ MIXING.T, "Gaussian.*Markov order"),
    "no order": (bss.LinearICA(0), coloured(SMOOTH, 2000) @ MIXING.T, "Gaussian.*Markov order"),
    "one spectrum": (bss.LinearICA(1), coloured([[1, -0.9]] * 2, 2000) @ MIXING.T, "one spectrum"),
    "distorted": (bss.PostNonlinearICA(), distorted(GAUSSIAN @ MIXING.T), "Gaussian"),
    "phase": (bss.WienerInverter(9), np.tanh(coloured([[1, -0.5]], 1000)), "cannot be identified"),
    "unmixed": (bss.PostNonlinearICA(), distorted(white(1000)), "cannot be identified"),
    "clipped": (bss.PostNonlinearICA(), (white(500) @ MIXING.T).clip(0), "value fills"),
    "bent": (bss.LinearICA(), np.exp(white(2000) @ MIXING.T), "depend on each other"),
    "delayed": (
        bss.LinearICA(),
        white(2000) + 0.7 * np.roll(white(2000), 1, axis=0)[:, ::-1],
        "depend on each other",
    ),
    "greedy": (
        bss.SquareLawICA(sign_rule="greedy"),
        (coloured([[1, -1.92, 0.94], [1, -1.79, 0.94]], 300) @ MIXING.T) ** 2,
        "searches for them disagree",
    ),
    "rough": (bss.SquareLawICA(2), (white(300) @ MIXING.T) ** 2, "too rough"),
}


@pytest.mark.parametrize("case", DOUBTS)
def test_warnings(case):
    separator, x, message = DOUBTS[case]
    with pytest.warns(bss.SeparationWarning) as caught:
        separator.fit(x)
    assert [str(warning.message) for warning in caught] == separator.warnings_
    assert pd.Series(separator.warnings_).str.contains(message).any()


def test_sources_that_cannot_be_identified_stay_nearest_the_sensors():
    s = coloured([SMOOTH[0]] * 2, 500)
    with pytest.warns(bss.SeparationWarning, match="one spectrum"):
        y = bss.SquareLawICA().fit_transform((s @ [[1, 0.5], [0.5, 1]]) ** 2)
    assert decibels(s, y) > 20


@pytest.mark.parametrize("kind", KINDS)
def test_bad_data_are_refused_by_name(kind):
    good = pd.DataFrame(np.abs(white(50)), columns=["a", "b"])
    faults = {
        "`b`: sample 4 of 50 is missing": good.assign(b=good.b.mask(good.index == 3)),
        "`b`: it is constant": good.assign(b=2.0),
        "fewer than 10 samples": good[:9],
        r"X\[:, 0\]: sample 1 of 50 is missing": np.ma.masked_equal(good.to_numpy(), good.a[0]),
        "could not convert": good.assign(b="text"),
    }
    if kind is not bss.WienerInverter:
        faults["one row for each sample"] = np.random.default_rng(0).random((12, 50))
    if kind not in (bss.WienerInverter, bss.LinearICA):
        faults["`c`: it duplicates column `a`"] = good.assign(c=3 * good.a + 1)
        faults["`c`: it is a linear combination"] = good.assign(c=good.a + good.b)
        faults["`c`: it duplicates column `b`, up to"] = good.assign(c=np.exp(-good.b))
    if kind is bss.SquareLawICA:
        faults["`a`: sample 1 of 50 is negative"] = good.assign(a=-good.a)
    for message, table in faults.items():
        with pytest.raises(InputError, match=message):
            kind().fit(table)


@pytest.mark.parametrize(
    "separator",
    [
        bss.LinearICA(-1),
        bss.PostNonlinearICA(1.5),
        bss.WienerInverter(0),
        bss.SquareLawICA(11),
        bss.LinearICA(random_state=-1),
        bss.SquareLawICA(sign_rule="best"),
    ],
)
def test_bad_options_are_refused(separator):
    with pytest.raises(InputError, match=r"^(markov_order|n_taps|sign_rule|random_state): it is"):
        separator.fit(np.abs(white(50)))


@pytest.mark.parametrize("kind", [bss.LinearICA, bss.PostNonlinearICA])
def test_silence_and_a_glitch_do_not_spoil_the_rest(kind):
    s = white(1500)
    x = s @ MIXING.T if kind is bss.LinearICA else distorted(s @ MIXING.T)
    recording = np.vstack([np.zeros((700, 2)), x, [[1e6, 0]]])
    with pytest.warns(bss.SeparationWarning, match="first sample 2201"):
        separator = kind().fit(recording)
    assert decibels(s, separator.transform(x)) > 20


def test_sensor_noise_is_not_separated_in_place_of_smooth_sources():
    s = coloured(SMOOTH, 1000)
    x = s @ MIXING.T + 0.01 * GAUSSIAN[::-1]
    separator = bss.LinearICA(6, random_state=np.random.default_rng(0)).fit(x)
    assert decibels(s, separator.transform(x)) > 20
    assert separator.predictors_.shape == (2, 6)


def test_a_rare_peak_through_a_steep_distortion_is_no_glitch():
    s = white(2000)
    s[700, 1] = 9
    x = np.sinh(2 * s @ MIXING.T)
    assert decibels(s, bss.PostNonlinearICA().fit_transform(x)) > 18


def test_two_valued_sources_raise_no_warning():
    s = np.sign(white(1000))
    assert decibels(s, bss.LinearICA().fit_transform(s @ MIXING.T)) > 25


@pytest.mark.parametrize("seed", [118, 165, 329])
def test_a_mixture_with_a_tempting_false_optimum_is_separated_with_no_warning(seed):
    rng = np.random.default_rng(seed)
    s = np.array([rng.uniform(-(3**0.5), 3**0.5, 7000), rng.laplace(0, 0.5**0.5, 7000)]).T[2000:]
    x = distorted(s @ MIXING.T / np.linalg.norm(MIXING, axis=1))
    assert decibels(s, bss.PostNonlinearICA().fit_transform(x)) > 20


def test_positive_sources_are_not_taken_for_their_sum_and_ratio():
    s = np.random.default_rng(0).gamma(0.5, 1, (1000, 2))
    x = np.cbrt(s @ [[1, 0.3], [0.3, 1]])
    with warnings.catch_warnings(action="ignore", category=bss.SeparationWarning):
        assert decibels(s, bss.PostNonlinearICA().fit_transform(x)) > 12
    with pytest.warns(bss.SeparationWarning, match="cannot be identified with confidence"):
        bss.PostNonlinearICA().fit(np.log(x))  # the sum and the ratio now need no compensator


def test_equal_spectra_are_doubted_at_too_low_an_order():
    for seed in range(5):
        x = coloured([SMOOTH[0]] * 2, 500, seed) @ MIXING.T
        with pytest.warns(bss.SeparationWarning, match="one spectrum"):
            bss.LinearICA(markov_order=2).fit(x)


def test_squared_sensors_that_are_all_near_zero_at_once_are_doubted():
    s = coloured(SMOOTH, 600) * np.tanh((np.arange(600)[:, None] - 300) / 40) ** 4
    with pytest.warns(bss.SeparationWarning) as caught:
        bss.SquareLawICA().fit((s @ MIXING.T) ** 2)
    assert "signs cannot be identified" in str(caught[-1].message)


def test_a_long_record_is_used_in_full_for_sharp_and_nearly_gaussian_sources():
    rng = np.random.default_rng(0)
    s = np.column_stack([rng.uniform(-1, 1, 200_000), rng.logistic(size=(200_000, 3))])
    y = bss.LinearICA().fit_transform(s @ rng.normal(size=(4, 4)))
    assert decibels(s[:, :1], y) > 55
    assert decibels(s, y) > 35  # the Cramér-Rao bound is about 42 dB


def test_the_rarest_samples_of_a_long_record_are_not_thrown_far_out():
    rng, size = np.random.default_rng(200), 162_000
    s = np.array([rng.uniform(-(3**0.5), 3**0.5, size), rng.laplace(0, 0.5**0.5, size)]).T[2000:]
    x = distorted(s @ MIXING.T / np.linalg.norm(MIXING, axis=1))
    assert decibels(s, bss.PostNonlinearICA().fit_transform(x)) > 20


def test_the_markov_order_is_chosen_from_the_data():
    assert bss.LinearICA().fit(white(1000) @ MIXING.T).markov_order_ == 0
    s = coloured([[1, 0, 0, -0.7], [1, 0, 0, 0.7]], 2000)  # alike at lags 1 and 2
    separator = bss.LinearICA().fit(s @ MIXING.T)
    assert separator.markov_order_ == 3
    assert decibels(s, separator.transform(s @ MIXING.T)) > 25


def test_rows_sorted_by_a_channel_are_not_taken_for_a_time_series():
    s = white(2000)
    s = s[np.argsort(s @ MIXING[0])]
    with warnings.catch_warnings(action="ignore", category=bss.SeparationWarning):
        assert decibels(s, bss.LinearICA().fit_transform(s @ MIXING.T)) > 25


def test_skewed_sources_call_for_the_wider_search():
    s = np.random.default_rng(0).gamma(0.5, 2**0.5, (2000, 2)) - 0.5**0.5
    x = distorted(s @ [[0.8, 0.7], [0.6, -0.7]])
    with warnings.catch_warnings(action="ignore", category=bss.SeparationWarning):
        assert decibels(s, bss.PostNonlinearICA().fit_transform(x)) > 16


def test_microphones_with_late_echoes():
    s = white(4000)
    x = s + 0.6 * np.column_stack([np.roll(s[:, 1], 4), np.roll(s[:, 0], 14)])
    y = bss.ConvolutiveICA().fit_transform(x)
    assert signal.coherence(s.T[:, None], y.T, nperseg=512)[1].mean(axis=2).max(axis=1).min() > 0.9
