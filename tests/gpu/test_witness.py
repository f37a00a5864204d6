import pytest
import torch

from oodcast.datasets import Shape, load
from oodcast.estimators.witness import scratch


def test_the_small_net_learns_as_well_on_a_gpu_as_on_the_cpu():
    (digits,) = load("mnist_5k:train", shape=Shape(32, 1))
    accuracies = []
    for device in map(torch.device, ("cpu", "cuda")):
        net = scratch.small_net(1, 10).requires_grad_(False)
        net.load_state_dict(scratch.train(digits.images[500:], digits.labels[500:], 10, 300, device))
        head = net.pop(-1)
        predicted = head(scratch.features(net, digits.images[:500], device)).argmax(1)
        accuracies.append((predicted == digits.labels[:500]).double().mean().item())
    assert accuracies[1] == pytest.approx(accuracies[0], abs=0.03)
    assert accuracies[1] > 0.85
