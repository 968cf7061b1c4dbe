"""scikit-learn's estimator checks."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from derivs import bss

ROWS_ARE_TIMES = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "An output depends on the neighbouring rows.",
)
EXEMPT = {
    bss.LinearICA: {},
    bss.PostNonlinearICA: {},
    bss.ConvolutiveICA: ROWS_ARE_TIMES,
    bss.WienerInverter: ROWS_ARE_TIMES,
    bss.SquareLawICA: ROWS_ARE_TIMES,
}


@pytest.mark.filterwarnings("ignore::derivs.bss.SeparationWarning")
@pytest.mark.parametrize("kind", EXEMPT)
def test_estimator_checks(kind):
    results = check_estimator(
        kind(), expected_failed_checks=EXEMPT[kind], on_fail=None, on_skip=None
    )
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
