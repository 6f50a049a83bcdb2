"""Run under torchrun: each rank writes the validation errors that it arrives at."""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from wildtally.training.data import validation_loader
from wildtally.training.distributed import Job
from wildtally.training.hardware import joined
from wildtally.training.module import validation_error


@dataclass
class Chosen:
    examples: object
    indices: list

    def __len__(self):
        return len(self.indices)

    def draw(self, index, random):
        chosen = self.indices[index]
        values, valid, *labels = self.examples.draw((chosen or 0) % len(self.examples), random)
        if labels[1].ndim == 2:
            # The survey has few tiles to validate on, so they are made to differ in their points.
            scored, points = labels
            labels = [scored, points[:0] if chosen is None else points[3 * chosen :]]
        elif chosen is None:
            labels = [counts * 0 for counts in labels]
        return values, valid & (chosen is not None), *labels


# Batches of one are dealt in turn, so the second rank gets the odd places. None is bare ground.
CASES = {
    "uneven": (2, [0, 1, 2, 3, 4]),
    "only empty images on a rank": (1, [0, None, 1, None, 2]),
    "nothing for a rank": (1, [0]),
}


def errors(folder, ranks):
    setup, _ = Job(folder).take()
    if not ranks.leads:
        for statistics in setup.network.buffers():
            statistics += 1
    found = {}
    for name, (batch_size, indices) in CASES.items():
        case = replace(
            setup,
            validation=Chosen(setup.validation, indices),
            validation_batch_size=min(batch_size, setup.validation_batch_size),
        )
        found[name] = validation_error(case, validation_loader(case, ranks), ranks)
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)
    with joined() as ranks:
        for folder in map(Path, sys.argv[1:]):
            (folder / f"rank-{ranks.index}.json").write_text(json.dumps(errors(folder, ranks)))
