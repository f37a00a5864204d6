import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from oodcast.estimators import derivative_norms
from oodcast.estimators.derivatives import HessGrad


def by_autograd(features, logits, reading="frobenius"):
    """The dense Hessian in a change of the last layer's weight and bias."""
    n, classes = logits.shape
    inputs = torch.cat([features.double(), torch.ones(n, int(reading != "weight"), dtype=torch.float64)], 1)

    def entropy(change):
        log_p = (logits.double() + inputs @ change.view(classes, -1).T).log_softmax(1)
        return -(log_p.exp() * log_p).sum(1).mean()

    zero = torch.zeros(classes * inputs.shape[1], dtype=torch.float64)
    hessian = torch.func.hessian(entropy)(zero)
    hessian = hessian.diagonal() if reading == "diagonal" else hessian
    return torch.func.grad(entropy)(zero).norm().item(), hessian.norm().item()


@given(
    n=st.sampled_from([1, 2, 7, 300]),
    d=st.integers(1, 6),
    classes=st.integers(2, 6),
    scale=st.sampled_from([0.0, 0.1, 1, 5, 30, 1e4]),
    seed=st.integers(0, 1000),
    reading=st.sampled_from(["frobenius", "diagonal", "weight"]),
)
def test_norms_equal_autograd(n, d, classes, scale, seed, reading):
    generator = torch.Generator().manual_seed(seed)
    features = torch.randn(n, d, generator=generator, dtype=torch.float64)
    logits = scale * torch.randn(n, classes, generator=generator, dtype=torch.float64)
    expected = by_autograd(features, logits, reading)
    assert HessGrad(reading).norms(features, logits) == pytest.approx(expected, rel=1e-9, abs=1e-13)


def test_the_sum_over_batches_equals_autograd_on_each_batch():
    torch.manual_seed(0)
    features, logits = torch.randn(300, 4), torch.randn(300, 3)
    each = torch.tensor([by_autograd(*batch) for batch in zip(features.split(100), logits.split(100), strict=True)])
    assert HessGrad("batches").norms(features, logits) == pytest.approx(each.sum(0).tolist(), rel=1e-5)
    with pytest.raises(ValueError, match="reading must be one of frobenius, diagonal, weight, batches"):
        HessGrad("trace")


@pytest.mark.parametrize("margin", [0, 12, 20])
def test_saturated_float32_keeps_its_relative_precision(margin):
    torch.manual_seed(0)
    features = torch.randn(50, 8).relu()
    logits = torch.randn(50, 4) + margin * torch.eye(4)[torch.randint(4, (50,))]
    assert derivative_norms(features, logits) == pytest.approx(by_autograd(features, logits), rel=1e-5, abs=0)


def test_a_masked_class_is_as_if_absent():
    torch.manual_seed(0)
    features, logits = torch.randn(9, 3), torch.randn(9, 4)
    masked = torch.cat([logits, torch.full((9, 1), -torch.inf)], 1)
    assert derivative_norms(features, masked) == pytest.approx(derivative_norms(features, logits))


def test_mismatched_shapes_are_named():
    with pytest.raises(ValueError, match=r"\(3, 2\) and \(4, 2\)"):
        derivative_norms(torch.ones(3, 2), torch.ones(4, 2))


def test_imagenet_head_fits_in_a_gigabyte_with_torch_itself():
    program = """
import torch
from oodcast.estimators import derivative_norms
assert min(derivative_norms(torch.rand(1000, 2048), torch.randn(1000, 1000))) > 0
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 1e6
