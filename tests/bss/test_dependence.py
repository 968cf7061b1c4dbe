import numpy as np
import pytest
from scipy import signal

from derivs.bss import dependence

A, B = np.random.default_rng(0).laplace(size=(2, 2000))
TIME = np.arange(2000)
DEPENDENT = {
    "turned": [A + B, A - B],
    "bent": [A, B + 0.7 * np.cos(2 * A)],
    "late echo": [A, B + 0.3 * np.roll(A, 170)],
    "turned, then delayed": [A + B, np.roll(A - B, 40)],
    "two close tones, mixed": [[1, 1], [1, -1]] @ np.sin(np.outer([0.075, 0.08], TIME)),
    "one tone": [np.sin(0.1 * TIME), np.cos(0.1 * TIME)],
}


@pytest.mark.parametrize("case", DEPENDENT)
def test_dependence_is_found(case):
    assert dependence.are_dependent(np.array(DEPENDENT[case]))


@pytest.mark.parametrize("pole", [0, 0.99])
def test_independent_sources_pass_however_slow_or_many(pole):
    rng = np.random.default_rng(0)
    draws = (signal.lfilter([1], [1, -pole], rng.laplace(size=(m, 2000))) for m in range(2, 14))
    assert sum(dependence.are_dependent(y, np.diff(y) if pole else None) for y in draws) <= 1


def test_a_sum_and_a_ratio_of_gamma_sources_are_independent_yet_doubted():
    s = np.random.default_rng(0).gamma(0.5, 1, (2, 2000))
    z = np.log([[0.8, 0.6], [0.4, 0.9]] @ s)
    y = np.array([np.log(s.sum(axis=0)), z[0] - z[1]])
    assert not dependence.are_dependent(y)
    assert list(dependence.fill_two(z, y) & dependence.are_skewed(y)) == [True, False]
    assert not dependence.fill_two([[0.8, 0.6], [0.4, 0.9]] @ s, s).any()


def test_mixed_sawtooth_waves_jump_together():
    s = signal.sawtooth(np.outer([0.075, 0.13], TIME))
    y = [[1, 1], [1, -1]] @ s
    assert dependence._jump_together(y, np.diff(y))
    y = [[1, 0.01], [0.01, 1]] @ np.array([s[0], np.sin(0.02 * TIME)])
    assert not dependence._jump_together(y, np.diff(y))
