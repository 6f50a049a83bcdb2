import numpy as np
import pytest
import timm
import torch
from torch import nn

from wildtally.errors import WildtallyError
from wildtally.inference.openvino_runtime import import_openvino
from wildtally.models import backbones
from wildtally.models.backbones import backbone_named
from wildtally.models.backbones.base import Backbone
from wildtally.models.bundle import GRAPH
from wildtally.models.export import NETWORKS, ChannelsLast, save_network

# MobileNet has no family of its own here, and stands for all such.
ENCODERS = ["resnet10t", "vgg11", "convnext_atto", "mobilenetv3_small_050"]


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
