import pytest
import torch

from oodcast.models import Classifier, GroupWhitening, create_model


def test_lenet_has_the_papers_size():
    count = sum(parameter.numel() for parameter in create_model("lenet", num_classes=10).parameters())
    assert count == (75 + 1) * 64 + (1600 + 1) * 128 + (3200 + 1) * 1024 + (1024 + 1) * 1024 + (1024 + 1) * 10


def ignores_scale(name, channels=3, **options):
    torch.manual_seed(0)
    net, x = create_model(name, num_classes=10, in_chans=channels, **options), 3 * torch.randn(8, channels, 32, 32)
    with torch.no_grad():
        before = net(x)
        for parameter in net.parameters():
            parameter *= 7 if parameter.requires_grad else 1
        return torch.allclose(net(x), before, atol=0.01 * before.abs().max().item())


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("mlp", 3),
        ("wrn_16_2", 13),
        ("resnet18", 1),
        ("resnet14t", 3),
        ("resnet26d", 3),
        ("resnext50_32x4d", 3),
        ("resnetv2_18", 3),
    ],
)
def test_only_the_vp_form_ignores_the_scale_of_its_weights(name, channels):
    assert (ignores_scale(f"vp_{name}", channels), ignores_scale(name, channels)) == (True, False)


def test_each_ingredient_has_its_own_switch():
    def kinds(**options):
        return [type(part).__name__ for part in create_model("vp_wrn_10_1", num_classes=2, **options).modules()]

    assert (kinds().count("Residual"), kinds(residual=False).count("Residual")) == (3, 0)
    assert (kinds().count("GroupWhitening"), kinds(whitening=False).count("GroupWhitening")) == (1, 0)
    assert [create_model("vp_wrn_10_1", num_classes=2, scaled=on)[1].scale for on in (True, False)] == [1 / 3, 1]
    assert [
        ignores_scale("vp_wrn_10_1", **{name: False}) for name in ("invariant", "residual", "scaled", "whitening")
    ] == [False, True, True, True]


@pytest.mark.parametrize("name", ["resnet26d", "resnetv2_18"])
@pytest.mark.parametrize("small_stem", [False, True])
def test_the_vp_form_keeps_every_convolution_and_its_size_of_output(name, small_stem):
    seen = []
    for net in (create_model(prefix + name, num_classes=2, small_stem=small_stem) for prefix in ("", "vp_")):
        seen.append(sizes := [])
        for part in net.modules():
            if isinstance(part, torch.nn.Conv2d) and part.out_channels > 2:  # not a head
                part.register_forward_hook(
                    lambda layer, _, out, sizes=sizes: sizes.append((layer.weight.shape, out.shape))
                )
        net(torch.randn(2, 3, 32, 32))
    assert sorted(seen[0]) == sorted(seen[1])
    assert seen[0][0][1][-1] == (32 if small_stem else 16)


def test_wrn_16_8_has_the_published_11_million_parameters():
    assert round(sum(each.numel() for each in create_model("wrn_16_8", num_classes=10).parameters()), -5) == 11e6


@pytest.mark.parametrize(
    "name", ["lenet", "seresnet18", "resnetblur18", "resnetaa34d", "resnetv2_50x1_bit", "test_vit"]
)
def test_a_net_that_cannot_be_made_invariant_is_refused_by_name(name):
    with pytest.raises(ValueError, match=f"{name} cannot be made scale-invariant; these can: mlp"):
        create_model(f"vp_{name}", num_classes=2)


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


@pytest.mark.parametrize(
    ("width", "classes", "groups", "reach"),
    [(256, 10, 16, 5.302), (2048, 200, 16, 28.07), (100, 2, 10, 2.5), (7, 2, 1, 2.5)],
)
def test_the_head_follows_the_rule_and_bounds_the_logits(width, classes, groups, reach):
    torch.manual_seed(0)
    net = create_model("vp_mlp", num_classes=classes, input_size=2, width=width, depth=1)
    assert net[-3].groups == groups
    assert (net[-1].weight.norm(dim=1) * width**0.5).tolist() == pytest.approx([reach] * classes, rel=1e-3)
    assert net(1e4 * torch.randn(50, 3, 2, 2)).abs().max() <= reach


@pytest.mark.parametrize("name", ["vp_mlp", "vp_wrn_10_1"])
def test_weights_bring_their_group_count_and_those_of_format_1_take_the_nets(name):
    inputs, shape = torch.randn(4, 3, 8, 8), {"num_classes": 3, "input_size": 8}
    trained, fresh = create_model(name, **shape, groups=2).eval(), create_model(name, **shape).eval()
    fresh.load_state_dict(trained.state_dict())
    assert fresh(inputs).equal(trained(inputs))
    for groups in (2, None):
        trained, fresh = (create_model(name, **shape, groups=groups).eval() for _ in range(2))
        fresh.load_state_dict({key: value for key, value in trained.state_dict().items() if "groups" not in key})
        assert fresh(inputs).equal(trained(inputs))
