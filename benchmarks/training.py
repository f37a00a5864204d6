"""Training steps on one core: `python -m benchmarks.training [mlp] [conv]`."""

import os
import sys

import torch
from torch import nn

from benchmarks.baselines import Work
from benchmarks.timing import compare
from oodcast.harness.launch.snapshot import ALLOCATOR

KERNELS = ("mm", "addmm", "addmm_", "add_", "_fused_sgd_")


@torch.no_grad()
def products_alone(work: Work) -> None:
    """The floor for an MLP: each weight's products and update, with no data, norm, activation, loss or autograd."""
    layers = [part for part in work.net().modules() if isinstance(part, nn.Linear) and part.weight.requires_grad]
    weights = [layer.weight.T.contiguous().T for layer in layers]
    state = [
        (each, torch.zeros_like(each), *(torch.randn(work.batch, side) for side in each.shape)) for each in weights
    ]
    for _ in range(work.steps):
        for weight, _, _, inputs in state:
            torch.mm(inputs, weight.T)
        for weight, _, errors, _ in state[1:]:
            torch.mm(errors, weight)
        for weight, velocity, errors, inputs in state:
            if work.momentum:
                velocity.addmm_(errors.T, inputs, beta=work.momentum).add_(weight, alpha=work.decay)
                weight.add_(velocity, alpha=-1e-6)
            else:
                weight.addmm_(errors.T, inputs, beta=1 - 1e-6, alpha=-1e-6)


def kernel_share(work: Work) -> None:
    """The share of oodcast's time in convolutions, matrix products and weight updates, which every loop must do."""
    with torch.profiler.profile() as profile:
        work.ours()
    times = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
    kernels = [key for key in times if "convolution" in key or key.removeprefix("aten::") in KERNELS]
    print(f"  in convolutions, products and updates: {sum(map(times.__getitem__, kernels)) / sum(times.values()):.0%}")


def mlps() -> None:
    for work in (Work("mlp", epochs=4), Work("vp_mlp", epochs=4)):
        contenders = {"oodcast": work.ours, "tuned": work.tuned, "plain": work.plain}
        compare(str(work), contenders | {"products alone": lambda: products_alone(work)})  # noqa: B023 - called at once
        kernel_share(work)


def convolutions() -> None:
    for name, count, size in (("wrn_16_2", 300, 32), ("resnet18", 300, 32), ("resnet18", 200, 64)):
        work, preserving = (Work(prefix + name, count, size=size) for prefix in ("", "vp_"))
        contenders = {"oodcast": work.ours, "tuned": work.tuned, "plain": work.plain}
        compare(str(work), contenders | {"oodcast, VP form": preserving.ours}, runs=3)
        kernel_share(work)


if __name__ == "__main__":
    # A job runs with these settings of the allocator. Here the other loops get them too.
    if not os.environ.items() >= ALLOCATOR.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | ALLOCATOR)
    torch.set_flush_denormal(True)
    torch.set_num_threads(1)
    for part in sys.argv[1:] or ["mlp", "conv"]:
        {"mlp": mlps, "conv": convolutions}[part]()
