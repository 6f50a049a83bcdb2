"""The same networks in plain PyTorch: eager, with its default precision, and a DataLoader."""

import itertools
import time

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import max_pool2d
from torch.utils.data import DataLoader, Dataset

from wildtally.imagery.image import Pixels

WINDOW_PX, MARGIN_PX = 1536, 144


class Mapped(Dataset):
    def __init__(self, function, items):
        self.function, self.items = function, items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.function(self.items[index])


def epoch_seconds(setup, device, *, workers, epochs):
    """With AdamW, and with no augmentation, validation or checkpoint."""

    def example(index):
        values, valid, *labels = setup.training.draw(index, np.random.default_rng(index))
        return setup.card.scaling.apply(Pixels(values, valid)).transpose(2, 0, 1), *labels

    loader = DataLoader(
        Mapped(example, range(len(setup.training))),
        batch_size=setup.settings.batch_size,
        shuffle=True,
        drop_last=True,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=device == "cuda",
    )
    optimizer = torch.optim.AdamW(setup.network.to(device).train().parameters())
    for _ in range(epochs):
        started = time.perf_counter()
        for batch in loader:
            optimizer.zero_grad()
            loss = setup.loss([values.to(device, non_blocking=True) for values in batch])
            loss.backward()
            optimizer.step()
        loss.item()
        yield time.perf_counter() - started


@torch.inference_mode()
def count(card, network, paths, device, *, workers):
    """The total. It makes no check for drift."""
    squeezed = card.task == "regression"

    def read(path):
        with Image.open(path) as photo:
            size = card.input_size if squeezed else photo.size
            return np.array(photo.resize(size, Image.Resampling.BILINEAR) if squeezed else photo)

    mean, std = (torch.tensor(by_band, device=device) for by_band in vars(card.scaling).values())
    total = torch.zeros((), dtype=torch.float64, device=device)
    for batch in DataLoader(Mapped(read, paths), 4 if squeezed else 1, num_workers=workers):
        pixels = ((batch.to(device) - mean) / std).permute(0, 3, 1, 2)
        if squeezed:
            total += network(pixels)[0].sum() * card.count_factor
        else:
            total += len(slide(card, network, pixels))
    return total.item()


def slide(card, network, pixels):
    points = []
    for corner in itertools.product(*(range(0, side, WINDOW_PX) for side in pixels.shape[2:])):
        start, stop = np.maximum(np.subtract(corner, MARGIN_PX), 0), np.add(corner, WINDOW_PX)
        window = pixels[..., *map(slice, start, stop + MARGIN_PX)]
        logits = network(window)[0][..., : len(card.classes)].logsumexp(3)
        highest = max_pool2d(logits, 2 * card.peak_radius + 1, 1, card.peak_radius)
        peaks = (logits == highest) & (logits.sigmoid() >= card.threshold)
        found = peaks[0].nonzero().cpu().numpy() * card.output_stride + start
        points.append(found[((found >= corner) & (found < stop)).all(axis=1)])
    return np.concatenate(points)
