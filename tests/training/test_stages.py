import copy

import pytest
import torch

from wildtally.tasks.registry import task_for
from wildtally.training.hardware import ALONE
from wildtally.training.optim import (
    Muon,
    build_optimizer,
    build_schedule,
    find_rate,
    orthogonalise,
    set_trainable,
    stages_of,
)


@pytest.fixture
def setup_of(tiny_data, tmp_path, monkeypatch):
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path))
    torch.manual_seed(0)
    return lambda *overrides: task_for(tiny_data("seals", *overrides)).setup()


def test_the_papers_first_stage_freezes_the_encoder_and_the_second_has_three_rates(setup_of):
    setup = setup_of("recipe=paper")
    network, (first, second) = setup.network, stages_of(setup)
    set_trainable(network, first)
    assert not any(p.requires_grad for p in network.encoder.parameters() if p.ndim > 1)
    assert all(p.requires_grad for p in network.parameter_groups()[-1])
    set_trainable(network, second)
    groups = build_optimizer(setup, second, 0.03).param_groups
    assert sorted({group["lr"] for group in groups}) == pytest.approx([3e-4, 3e-3, 3e-2])
    assert sum(len(group["params"]) for group in groups) == len(list(network.parameters()))


def test_the_step_schedule_falls_to_a_tenth_after_five_epochs():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1e-4)
    schedule = build_schedule(optimizer, "step", epochs=7, steps_an_epoch=3)
    rates = []
    for _ in range(21):
        rates += schedule.get_last_lr()
        optimizer.step()
        schedule.step()
    assert rates == pytest.approx([1e-4] * 15 + [1e-5] * 6)


def test_the_rate_finder_leaves_the_network_as_it_was(setup_of):
    setup = setup_of("model.input_size=[32, 32]")
    before = copy.deepcopy(setup.network.state_dict())
    assert 0 < find_rate(setup, stages_of(setup)[0], batch_size=2, seed=0, ranks=ALONE) <= 0.1
    torch.testing.assert_close(setup.network.cpu().state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("size", [1e-9, 1, 1e6])
def test_orthogonalising_evens_out_singular_values_at_any_size(size):
    torch.manual_seed(0)
    matrix = size * torch.logspace(0, -1.5, 8)[:, None] * torch.randn(8, 40)
    values = torch.linalg.svdvals(orthogonalise(matrix).float())
    assert 0.6 < values.min() < values.max() < 1.3
    assert not orthogonalise(0 * matrix).any()


def test_a_stack_of_matrices_is_orthogonalised_as_each_alone():
    torch.manual_seed(0)
    stack = torch.randn(3, 8, 40) * torch.tensor([1e-6, 1, 1e4])[:, None, None]
    alone = torch.stack([orthogonalise(matrix) for matrix in stack])
    torch.testing.assert_close(orthogonalise(stack), alone, atol=0.03, rtol=0)


def test_muon_moves_a_kernel_as_torchs_moves_a_matrix():
    torch.manual_seed(0)
    kernel = torch.zeros(8, 4, 3, 3, requires_grad=True)
    matrix = torch.zeros(8, 36, requires_grad=True)
    ours = Muon([{"params": [kernel], "orthogonal": True}], lr=0.1, weight_decay=0.1)
    torchs = torch.optim.Muon(
        [matrix], lr=0.1, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"
    )
    for gradient in torch.randn(4, 8, 4, 3, 3):
        kernel.grad, matrix.grad = gradient.clone(), gradient.flatten(1).clone()
        ours.step()
        torchs.step()
        ours.load_state_dict(ours.state_dict())
    assert (kernel.flatten(1) - matrix).norm() < 0.05 * matrix.norm()
