import numpy as np
from scipy import signal

from derivs.bss import starts
from derivs.bss.squares import beam, signs


def mixtures(sensors, samples, rng):
    poles = [[1, -1.94 * np.cos(angle), 0.97**2] for angle in np.linspace(0.1, 0.4, sensors)]
    s = [signal.lfilter([1], a, rng.standard_normal(samples + 500))[500:] for a in poles]
    u = np.linalg.qr(rng.normal(size=(sensors, sensors))).Q @ (s / np.std(s, axis=1)[:, None])
    return u / u.std(axis=1, keepdims=True)


def test_exact_roots_get_signs_as_likely_as_the_true_ones():
    u = mixtures(3, 400, np.random.default_rng(0))
    taps = starts.prediction_error(u, 2)

    def cost_of(v):
        errors = sum(tap @ v[:, 2 - lag : 400 - lag] for lag, tap in enumerate(taps))
        return np.sum(errors**2) / 2 - 398 * np.linalg.slogdet(taps[0]).logabsdet

    found, cost, _ = beam.best_signs(taps, np.abs(u), np.zeros_like(u))
    np.testing.assert_array_equal(np.abs(found), np.abs(u))
    assert abs(cost - cost_of(found)) < 0.1
    assert cost < cost_of(u) + 1


def test_signals_that_all_rest_at_zero_may_go_on_upside_down():
    time = np.arange(600)
    u = np.array([np.sin(0.1 * time), np.cos(0.13 * time)])
    taps = starts.prediction_error(u + 1e-3 * np.random.default_rng(0).normal(size=u.shape), 3)
    assert not len(beam.best_signs(taps, np.abs(u), np.zeros_like(u)).turns)
    u[:, :40] = u[:, 300:310] = 0
    turns = beam.best_signs(taps, np.abs(u), np.zeros_like(u)).turns
    assert len(turns)
    assert np.abs(turns - 310).max() < 5


def test_four_fairly_smooth_sensors_are_restored_blind():
    u = mixtures(4, 600, np.random.default_rng(0))
    found = signs.learn_signs(np.abs(u), 3, signs.search)[0].restore(np.abs(u))
    assert np.abs(np.diag(np.corrcoef(found, u)[:4, 4:])).min() > 0.995
