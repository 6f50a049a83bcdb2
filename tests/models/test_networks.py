from itertools import islice

import numpy as np
import onnx
import pytest
import torch

from wildtally.errors import WildtallyError
from wildtally.imagery.image import Scaling
from wildtally.inference.quantise import Spread, measuring_graph, quantise
from wildtally.inference.radiometry import describe_cells
from wildtally.inference.runtimes import OpenVinoRuntime, TorchRuntime, reduced_precisions
from wildtally.models.bundle import Bundle, Imagery, RegressionCard
from wildtally.models.export import NETWORKS, ChannelsLast, save_network
from wildtally.models.files import GRAPH, INT8_GRAPH
from wildtally.models.unets import measure_reach_px


def encoder_of(name):
    return "vgg11" if name == "vgg_unet" else "resnet18"


def build(name, *, bands=3, classes=1, encoder=None):
    torch.manual_seed(0)
    encoder = encoder or encoder_of(name)
    return NETWORKS[name](encoder, bands=bands, classes=classes, pretrained=False).eval()


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("name", NETWORKS)
def test_the_graphs_and_the_weights_agree_at_a_size_that_was_not_traced(name, tmp_path):
    network = build(name, bands=5, classes=2)
    save_network(network, tmp_path, bands=5)
    card = RegressionCard(
        network=name,
        encoder=encoder_of(name),
        classes=("adult", "pup"),
        imagery=Imagery(
            bands=["a", "b", "c", "d", "e"], declared_bands=None, dtype="uint8", resolution_m=None
        ),
        scaling=Scaling((0,) * 5, (1,) * 5),
        data_digest="",
        input_size=(96, 32),
        image_size=(96, 32),
        side_range_px=(55, 55),
    )
    bundle = Bundle(tmp_path, card)
    pixels = np.random.default_rng(0).normal(size=(3, 32, 96, 5)).astype(np.float32)
    expected = ChannelsLast(network)(torch.from_numpy(pixels))
    assert describe_cells(pixels[0], expected[-1][0].numpy()).shape[:2] == (2, 6)
    for runtime in (OpenVinoRuntime(bundle), TorchRuntime(bundle, "cpu")):
        for output, wanted in zip(runtime(pixels)[: len(expected)], expected, strict=True):
            np.testing.assert_allclose(output, wanted, rtol=1e-3, atol=1e-4)

    probe, names = measuring_graph(graph := onnx.load(tmp_path / GRAPH))
    onnx.save(probe, tmp_path / "probe.onnx")
    measures = iter(OpenVinoRuntime(bundle, graph=tmp_path / "probe.onnx")(pixels)[len(expected) :])
    spreads = {name: Spread(*islice(measures, 3)) for name in names}
    onnx.save(quantise(graph, spreads), tmp_path / INT8_GRAPH)
    for precision in reduced_precisions("cpu"):
        output = OpenVinoRuntime(bundle, precision)(pixels)[0]
        np.testing.assert_allclose(output, expected[0], atol=0.05 * expected[0].abs().max())


def test_a_summed_map_is_non_negative_and_adds_up_to_the_count():
    counts, heat = build("summed_map", classes=3)(torch.randn(2, 3, 64, 96))
    assert heat.min() >= 0
    torch.testing.assert_close(heat.sum((1, 2)), counts.sum(1))


def test_a_summed_map_starts_near_the_mean_count():
    network = build("summed_map", classes=2)
    network.expect(torch.tensor([300.0, 0.1]), input_px=128 * 128)
    counts, _ = network(torch.zeros(1, 3, 128, 128))
    assert counts[0].tolist() == pytest.approx([300, 0.1], rel=0.2)


def test_a_pretrained_summed_map_counts_an_image_alike_in_any_training_batch():
    weights = build("summed_map").state_dict() | {"pretrained": torch.tensor(1)}
    network = build("summed_map")
    network.load_state_dict(weights)
    pixels = torch.randn(4, 3, 32, 32)
    torch.testing.assert_close(network.train()(pixels)[0][:2], network(pixels[:2])[0])


def test_the_papers_unet_takes_412_px_and_gives_340():
    with torch.device("meta"):
        logits = build("vgg_unet", encoder="vgg16").inner_logits(torch.zeros(1, 3, 412, 412))
    assert logits.shape == (1, 1, 340, 340)


def test_the_papers_unet_trains_on_the_pixels_that_it_later_answers_for():
    network = build("vgg_unet")
    pixels = torch.randn(1, 3, 96, 96)
    inner = network.inner_logits(torch.nn.functional.pad(pixels, [32] * 4))[0, 0]
    first = 32 - network.border_px
    torch.testing.assert_close(network(pixels)[0][0, ..., 0], inner[first:-first, first:-first])


def test_pixels_beyond_the_measured_reach_change_nothing():
    network = build("light_unet")
    # timm starts each residual branch at zero, where it would carry nothing far.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.fill_(1)
    reach = measure_reach_px(network, bands=3)
    pixels = torch.randn(1, 3, 32, 512)
    changed = pixels.clone()
    changed[..., 256:] = 50
    same = (network(pixels)[0] == network(changed)[0]).all(3).all(1)[0]
    assert same[: (256 - reach) // network.output_stride].all()
    assert not same[(256 - reach // 2) // network.output_stride :].any()


@pytest.mark.parametrize("depth", [18, 50, 152])
def test_the_papers_regressor_takes_any_resnet_in_three_groups(depth):
    network = build("pooled", encoder=f"resnet{depth}")
    assert network(torch.zeros(2, 3, 35, 53))[0].shape == (2, 1)
    assert all(network.parameter_groups())
    assert sum(map(len, network.parameter_groups())) == len(list(network.parameters()))


@pytest.mark.parametrize("encoder", ["resnet19", "vit_tiny_patch16_224"])
def test_an_unsuitable_encoder_is_refused_by_name(encoder):
    with pytest.raises(WildtallyError, match=encoder):
        build("light_unet", encoder=encoder)
