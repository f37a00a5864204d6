import pytest
import torch

from oodcast.models import Classifier, GroupWhitening, create_model


def test_lenet_has_the_papers_size():
    count = sum(parameter.numel() for parameter in create_model("lenet", num_classes=10).parameters())
    assert count == (75 + 1) * 64 + (1600 + 1) * 128 + (3200 + 1) * 1024 + (1024 + 1) * 1024 + (1024 + 1) * 10


@pytest.mark.parametrize(("name", "invariant"), [("vp_mlp", True), ("mlp", False)])
def test_only_the_vp_net_ignores_the_scale_of_its_weights(name, invariant):
    torch.manual_seed(0)
    net, x = create_model(name, num_classes=10), 3 * torch.randn(16, 3, 32, 32)
    before = net(x)
    with torch.no_grad():
        for parameter in net.parameters():
            parameter *= 7 if parameter.requires_grad else 1
    assert torch.allclose(net(x), before, atol=1e-3) == invariant


def test_vp_mlp_trains_only_bias_free_linear_layers_before_its_head():
    net = create_model("vp_mlp", num_classes=10)
    shapes = [tuple(parameter.shape) for parameter in net.parameters() if parameter.requires_grad]
    assert shapes == [(256, 3072)] + [(256, 256)] * 4
    z, block = torch.randn(8, 256), net[2]
    normalised = (z - z.mean(0)) / (z.var(0, correction=0) + 1e-5).sqrt()
    assert torch.allclose(block(z), z + normalised.relu() @ block.branch[2].weight.T / 4, atol=1e-5)


def test_group_whitening_is_newtons_iteration():
    torch.manual_seed(0)
    z = torch.randn(3, 64, dtype=torch.float64)
    for sample, found in zip(z, GroupWhitening(64, 4)(z), strict=True):
        x = sample.view(4, 16) - sample.view(4, 16).mean(1, keepdim=True)
        p = torch.eye(4, dtype=torch.float64)
        sigma = x @ x.T / 16 + 1e-5 * p
        for _ in range(5):
            p = (3 * p - p @ p @ p @ sigma / sigma.trace()) / 2
        assert torch.allclose(found, (p @ x / sigma.trace().sqrt()).flatten())


def test_group_whitening_converges_to_identity_covariance():
    torch.manual_seed(0)
    rows = GroupWhitening(512, 4, steps=9)(torch.randn(1, 512, dtype=torch.float64)).view(4, -1)
    assert torch.allclose(rows @ rows.T / 128, torch.eye(4, dtype=torch.float64), atol=1e-3)


def test_group_whitening_is_finite_on_constant_input_and_in_half_precision():
    z = torch.cat([torch.ones(1, 64), 300 * torch.randn(1, 64)]).half().requires_grad_()
    with torch.autocast("cpu", torch.float16):
        whitened = GroupWhitening(64, 8)(z)
    whitened.square().sum().backward()
    assert whitened.isfinite().all()
    assert z.grad.isfinite().all()


@pytest.mark.parametrize("name", ["lenet", "vp_mlp", "resnet18", "resnetv2_18", "deit_tiny_distilled_patch16_224"])
def test_features_are_what_the_last_layer_reads(name):
    torch.manual_seed(0)
    model = Classifier(create_model(name, num_classes=7), [0.5], [0.25], channels_last=True).eval()
    images = torch.randint(256, (3, 3, 32, 32), dtype=torch.uint8)
    features, logits = model.outputs(images)
    assert torch.allclose(logits, model.net((images / 255 - 0.5) / 0.25), atol=1e-4)
    if len(model.heads()) == 1:
        (head,) = model.heads()
        bias = 0 if head.bias is None else head.bias
        assert torch.allclose(features @ head.weight.flatten(1).T + bias, logits, atol=1e-5)
    assert features.shape == (3, model.heads()[0].weight.shape[1])


def test_a_mistyped_model_gets_a_suggestion():
    with pytest.raises(ValueError, match="did you mean resnet50"):
        create_model("resnte50", num_classes=2)
