"""`make test-gpu` runs seldom, so its parts are kept working on a CPU."""

import pytest

from benchmarks.gpu import checks, plain
from benchmarks.gpu.surveys import STUDIES, Survey
from wildtally.inference.torch_runtime import TorchRuntime
from wildtally.models.bundle import Bundle
from wildtally.models.export import save_network


@pytest.mark.parametrize("task", STUDIES)
def test_plain_pytorch_trains_the_same_network_and_counts_the_same(task, tmp_path):
    survey = Survey.make(tmp_path / "survey", train=2, val=1)
    data = survey.data(task, "model.encoder=test_resnet", "training.batch_size=2")
    setup, paths = checks.setup_for(data, crops=2), survey.images["image"].tolist()
    assert len(list(plain.epoch_seconds(setup, "cpu", workers=0, epochs=2))) == 2
    save_network(setup.network, tmp_path, bands=3)
    # An untrained detector's peaks are all faint.
    card = setup.card.model_copy(update={"threshold": 0.01} if task == "detection" else {})
    bundle = Bundle(tmp_path, card)
    ours = sum(one.count for one in checks.tallies(bundle, TorchRuntime(bundle, "cpu"), paths))
    assert ours > 0
    assert plain.count(card, setup.network, paths, "cpu", workers=0) == pytest.approx(
        ours, rel=0.01
    )
