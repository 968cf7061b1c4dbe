"""Generated NumPy for array likelihoods: its time over that of the hand-written NumPy peer.

BLAS has one thread. The peers do not check their arguments, and most overflow in the tails.
"""

from functools import partial

import numpy as np
from kernels_array_workloads import WORKLOADS
from threadpoolctl import threadpool_limits
from timing import print_table, race

import derivs
from derivs.emit.folder import sources

SECONDS = 0.3


def ratios(workload):
    generated = {}
    exec(*sources([derivs.Model(**workload.keys)]).values(), generated)
    for hessian, name in enumerate(("loglik_and_gradient", "loglik_and_hessian")):
        if hessian and not workload.has_hessian:
            yield ""
            continue
        ours = partial(generated[name], **workload.data, **workload.theta)
        peer = partial(workload.closed, np, *workload.data.values(), workload.vector, hessian)
        assert np.allclose(np.hstack([*map(np.ravel, ours()[1])]), peer()[1])
        times = race({"ours": ours, "peer": peer}, SECONDS)
        yield times["ours"] / times["peer"]


if __name__ == "__main__":
    threadpool_limits(1)
    rows = (
        [name, *(ratio for n in lengths for ratio in ratios(make(n)))]
        for name, (make, lengths) in WORKLOADS.items()
    )
    print_table(["Workload", "Small", "With the Hessian", "Large", "With the Hessian"], rows)
