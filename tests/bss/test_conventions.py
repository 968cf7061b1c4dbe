"""scikit-learn's estimator checks."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from derivs import bss

ROWS_ARE_TIMES = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "An output depends on the neighbouring rows.",
)
# Short filters keep the many small fits quick.
SEPARATORS = [
    (bss.LinearICA(), {}),
    (bss.PostNonlinearICA(), {}),
    (bss.ConvolutiveICA(n_taps=3), ROWS_ARE_TIMES),
    (bss.WienerInverter(n_taps=3), ROWS_ARE_TIMES),
    (bss.SquareLawICA(markov_order=1), ROWS_ARE_TIMES),
]


@pytest.mark.filterwarnings("ignore::derivs.bss.SeparationWarning")
@pytest.mark.parametrize(("separator", "exempt"), SEPARATORS)
def test_estimator_checks(separator, exempt):
    results = check_estimator(separator, expected_failed_checks=exempt, on_fail=None, on_skip=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
