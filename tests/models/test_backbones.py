from copy import deepcopy
from itertools import product
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import timm
import torch
from torch import nn

from tests.imagery.rasters import ArrayImage, noise
from wildtally.errors import WildtallyError
from wildtally.imagery.image import Scaling
from wildtally.inference.openvino_runtime import import_openvino
from wildtally.inference.scanner import Scanner, Tiling
from wildtally.models import backbones
from wildtally.models.backbones import backbone_named
from wildtally.models.backbones.base import Backbone
from wildtally.models.export import NETWORKS, ChannelsLast, save_network
from wildtally.models.files import GRAPH
from wildtally.models.unets import measure_reach_px
from wildtally.training.optim import set_trainable

# RegNet has no family of its own here, and stands for all such.
ENCODERS = ["resnet10t", "vgg11", "convnext_atto", "mobilenetv3_small_050", "regnetx_002"]
DINOV2 = "vit_small_patch14_dinov2"


@pytest.fixture
def _narrow_dinov2(monkeypatch):
    create = timm.create_model

    def narrow(name, **options):
        small = {"embed_dim": 24, "depth": 4, "init_values": 1} if name == DINOV2 else {}
        return create(name, **options | small)

    monkeypatch.setattr(timm, "create_model", narrow)


def regressor(encoder):
    torch.manual_seed(0)
    return NETWORKS["summed_map"](encoder, bands=3, classes=1, pretrained=False).eval()


def names_in(network, parameters):
    wanted = set(parameters)
    return [name for name, parameter in network.named_parameters() if parameter in wanted]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_the_declared_strides_are_those_of_the_feature_maps(encoder):
    maps = timm.create_model(encoder, features_only=True).eval()(torch.zeros(1, 3, 64, 64))
    assert tuple(64 // one.shape[-1] for one in maps) == backbone_named(encoder).strides


@pytest.mark.parametrize("encoder", ENCODERS)
def test_the_early_group_is_what_the_early_feature_map_depends_on(encoder):
    backbone = backbone_named(encoder)
    built = backbone.build(bands=3, strides=[backbone.early_stride, 16], pretrained=False).eval()
    built(torch.rand(1, 3, 32, 32))[0].sum().backward()
    early, late = backbone.parameter_groups(built)
    assert early
    assert late
    assert {p for p in built.parameters() if p.grad is not None} == set(early)
    assert [*early, *late] == list(built.parameters())


def test_a_resnet_is_cut_where_fastai_cuts_it():
    network = regressor("resnet18")
    layers = [
        {name.split(".")[1] for name in names_in(network, group)}
        for group in network.parameter_groups()[:2]
    ]
    assert layers == [{"conv1", "bn1", "layer1", "layer2"}, {"layer3"}]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_freezing_leaves_only_the_head_and_normalisation_to_learn(encoder):
    (network := regressor(encoder)).freeze_encoder()
    norms = [m for m in network.modules() if isinstance(m, nn.BatchNorm2d | nn.LayerNorm)]
    learning = {p for p in network.parameters() if p.requires_grad}
    assert learning == {*network.parameter_groups()[-1], *nn.ModuleList(norms).parameters()}


def test_a_network_refuses_a_family_that_lacks_its_strides():
    with pytest.raises(WildtallyError, match="convnext_atto has no features at stride 2"):
        NETWORKS["light_unet"]("convnext_atto", bands=3, classes=1, pretrained=False)


def test_a_new_family_is_one_class_and_one_line(monkeypatch, tmp_path):
    class InceptionNeXt(Backbone):
        prefixes = ("inception_next",)
        strides = (4, 8, 16, 32)

    with pytest.raises(WildtallyError, match="inception_next_atto"):
        regressor("inception_next_atto")
    monkeypatch.setattr(backbones, "FAMILIES", [*backbones.FAMILIES, InceptionNeXt])
    network = regressor("inception_next_atto")
    assert all(network.parameter_groups())
    save_network(network, tmp_path, bands=3)
    pixels = torch.rand(1, 96, 64, 3)
    graph = import_openvino().compile_model(
        tmp_path / GRAPH, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    counts = graph(pixels.numpy())[0]
    np.testing.assert_allclose(counts, ChannelsLast(network)(pixels)[0].detach(), rtol=1e-3)


def test_an_encoder_that_would_see_all_of_its_input_finds_the_same_in_any_window():
    torch.manual_seed(0)
    network = NETWORKS["light_unet"]("mobilenetv3_small_050", bands=3, classes=1, pretrained=False)
    with torch.no_grad():
        # Until its batch norms have statistics, little of the input reaches the deep layers.
        for _ in range(20):
            network(torch.randn(2, 3, 64, 64))
    reach = measure_reach_px(network.eval(), bands=3)
    image = ArrayImage(noise(70, 1500, 3) // np.linspace(1, 9, 1500, dtype=np.uint8)[:, None])

    @torch.no_grad()
    def run(pixels):
        return [output.numpy() for output in ChannelsLast(network)(torch.from_numpy(pixels))]

    def probabilities(window_px):
        tiling, parts = Tiling(window_px, reach, network.alignment_px, 2, peak_radius=2), []
        scanner = Scanner(run, scaling=Scaling((60,) * 3, (50,) * 3), tiling=tiling, min_score=0.5)
        scanner.scan(image, scale=1, on_map=lambda _, part: parts.append(part))
        return parts

    (whole,), windows = probabilities(2000), probabilities(200)
    assert len(windows) > 2
    np.testing.assert_allclose(np.hstack(windows), whole, rtol=1e-4)


@pytest.mark.usefixtures("_narrow_dinov2")
@pytest.mark.parametrize(
    ("name", "encoder"),
    [
        ("token_head", DINOV2),
        ("light_unet", "mobilenetv3_small_050"),
        *product(["fast_unet"], ["plain", "plain_wide"]),
        *product(["summed_map", "pooled"], [DINOV2, "mobilenetv3_small_050"]),
    ],
)
def test_the_graph_is_the_network_and_all_that_learns_is_used(name, encoder, tmp_path):
    network = NETWORKS[name](encoder, bands=4, classes=2, pretrained=False)
    set_trainable(network, SimpleNamespace(frozen=False, frozen_stem=True))
    pixels = torch.randn(3, 160, 288, 4)
    ChannelsLast(network)(pixels)[0].sum().backward()
    assert all(it.grad is not None for it in network.parameters() if it.requires_grad)

    save_network(network, tmp_path, bands=4)
    graph = import_openvino().compile_model(
        tmp_path / GRAPH, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    expected = ChannelsLast(network)(pixels)
    assert expected[-1].shape[:3] == (3, 10, 18)
    for output, wanted in zip(graph(pixels.numpy()).values(), expected, strict=True):
        np.testing.assert_allclose(output, wanted.detach(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["fast_unet", "summed_map"])
def test_a_plain_encoder_is_exported_without_its_sums_and_can_go_on_learning(name, tmp_path):
    network = NETWORKS[name]("plain", bands=3, classes=1, pretrained=False)
    with torch.no_grad():
        for values in network.encoder.state_dict().values():
            if values.ndim == 1:
                values.uniform_(0.5, 1.5)
    before = deepcopy(network.state_dict())
    save_network(network, tmp_path, bands=3)
    torch.testing.assert_close(network.state_dict(), before)

    nodes = onnx.load(tmp_path / GRAPH).graph.node
    assert {node.op_type for node in nodes if "/stages." in node.name} == {"Conv", "Relu"}
    pixels = torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(
        network.backbone.for_export(network)(pixels), network(pixels), rtol=1e-4, atol=1e-4
    )


def test_a_transformer_of_no_known_family_is_refused_with_the_names_that_work():
    with pytest.raises(WildtallyError, match=f"cannot be used.*{DINOV2}"):
        NETWORKS["summed_map"]("vit_tiny_patch16_224", bands=3, classes=1, pretrained=False)
