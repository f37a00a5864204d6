"""The costly scores against their usual implementations, on one core: `python -m benchmarks.scores`."""

import subprocess
import sys
import time

import numpy as np
import ot
import scipy.linalg
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from benchmarks.timing import PEAK, compare
from oodcast.estimators import Outputs, Score, Source, create_estimator, derivative_norms
from oodcast.estimators.transport import sample_costs, transport_cost

LARGE = """
import torch
from oodcast.estimators import Outputs, Source, create_estimator
torch.set_num_threads(1)
torch.manual_seed(0)
logits = torch.randn(50_000, 1000).mul_(2).add_(torch.randn(1000))
logits[torch.arange(50_000), torch.randint(1000, (50_000,))] += 2 + 12 * torch.rand(50_000)
method = create_estimator("cot")
method.fit(Source(logits[:10_000], torch.arange(10_000) % 1000))
method.predict(Outputs(logits).rows(slice(None)))
"""


def dense_hessian_norm(features: Tensor, layer: Tensor, vectorize: bool) -> float:
    inputs = torch.cat([features, torch.ones(len(features), 1)], 1)

    def entropy(parameters: Tensor) -> Tensor:
        log_p = (inputs @ parameters.T).log_softmax(1)
        return -(log_p.exp() * log_p).sum(1).mean()

    return float(torch.autograd.functional.hessian(entropy, layer, vectorize=vectorize).norm())


def hessian() -> None:
    features, layer = torch.randn(1000, 512).relu(), 0.1 * torch.randn(10, 513)
    logits = features @ layer[:, :-1].T + layer[:, -1]
    contenders = {
        "derivative_norms": lambda: derivative_norms(features, logits),
        "autograd, vectorised": lambda: dense_hessian_norm(features, layer, True),
        "autograd": lambda: dense_hessian_norm(features, layer, False),
    }
    compare("Hessian norm, 1,000 x 512 x 10", contenders, runs=3)
    features, logits = torch.rand(1000, 2048), torch.randn(1000, 1000)
    compare("Hessian norm, 1,000 x 2,048 x 1,000", {"derivative_norms": lambda: derivative_norms(features, logits)})


def transport() -> None:
    count = 10_000
    probabilities, labels = (3 * torch.randn(count, 10).double()).softmax(1), np.arange(count) % 10
    shares, mass = torch.full((10,), 0.1, dtype=torch.float64), np.full(count, 1 / count)
    contenders = {
        "cot": lambda: transport_cost(probabilities, shares),
        "cott": lambda: sample_costs(probabilities, shares),
        "n x n": lambda: ot.emd2(
            mass, mass, np.ascontiguousarray(1 - probabilities.numpy()[:, labels]), numItermax=10**9
        ),
    }
    compare("Transport cost, 10,000 x 10", contenders, runs=2)
    started = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", PEAK, sys.executable, "-c", LARGE], text=True).strip()
    print(f"  A process that runs cot on 50,000 x 1,000: {time.perf_counter() - started:.0f} s, {peak}")


def frechet() -> None:
    source, subset, logits = torch.randn(5000, 1024).relu(), torch.randn(1000, 1024).relu(), torch.zeros(5000, 2)
    method = create_estimator("fid")
    assert isinstance(method, Score)
    method.fit(Source(logits, logits.argmax(1), source))
    covariance = np.cov(source.numpy().T)
    contenders = {
        "fid": lambda: method.score(Outputs(logits[:1000], subset)),
        "scipy.linalg.sqrtm": lambda: scipy.linalg.sqrtm(covariance @ np.cov(subset.numpy().T)),
    }
    compare("Frechet distance of one set, 1,000 x 1,024", contenders, runs=3)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        hessian()
        transport()
        frechet()
