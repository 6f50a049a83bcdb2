"""Giving a new network the weights of a trained one, whose task, bands and classes may differ."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wildtally.models.bundle import Bundle, Card
from wildtally.models.export import build_network, load_network
from wildtally.models.network import Network


def transfer_weights(parent: Bundle, network: Network, card: Card) -> None:
    """All of them between networks of one kind, and otherwise the encoder's.

    Layers that the parent lacks stay as they are, and so does an encoder that never learns.
    """
    theirs, own = load_network(parent).state_dict(), network.state_dict()
    wider = build_network(_with_a_band_and_a_class_more(parent.card)).state_dict()
    by_band = _band_mixture(parent.card.imagery.bands, card.imagery.bands)
    by_class = _class_mixture(parent.card.classes, card.classes)
    takes_encoder = not network.backbone.always_frozen
    takes_head = parent.card.network == card.network
    for name in own.keys() & theirs.keys():
        if takes_encoder if name.startswith("encoder.") else takes_head:
            values, widened = theirs[name], wider[name]
            if values.shape[:1] != widened.shape[:1]:
                filters = by_class @ values.reshape(len(parent.card.classes), -1)
                values = filters.reshape(-1, *values.shape[1:])
            if values.shape[1:2] != widened.shape[1:2]:
                values = torch.einsum("nb,fbhw->fnhw", by_band, values)
            own[name] = values
    network.load_state_dict(own)


def _with_a_band_and_a_class_more(card: Card) -> Card:
    """The weights that change shape with it are those that are laid out by band or by class."""
    imagery = card.imagery.model_copy(update={"bands": (*card.imagery.bands, "")})
    return card.model_copy(update={"imagery": imagery, "classes": (*card.classes, "")})


def _band_mixture(old: Sequence[str], new: Sequence[str]) -> Tensor:
    """How much of each old band's filter a new band gets. A band that was unknown starts unheard.
    With none in common, as between grey and colour, each old band is shown the new ones' mean.

    >>> _band_mixture(["red", "green"], ["nir", "red"]).tolist()
    [[0.0, 0.0], [1.0, 0.0]]
    >>> _band_mixture(["grey"], ["red", "green"]).tolist()
    [[0.5], [0.5]]
    """
    same = _matches(old, new)
    return same if same.any() else torch.full_like(same, 1 / len(new))


def _class_mixture(old: Sequence[str], new: Sequence[str]) -> Tensor:
    """A class that was unknown starts as the mean of the old ones, which finds animals at least.

    >>> _class_mixture(["adult", "pup"], ["pup", "bull"]).tolist()
    [[0.0, 1.0], [0.5, 0.5]]
    """
    same = _matches(old, new)
    return torch.where(same.any(1, keepdim=True), same, 1 / len(old))


def _matches(old: Sequence[str], new: Sequence[str]) -> Tensor:
    return torch.tensor([[float(one == other) for other in old] for one in new])
