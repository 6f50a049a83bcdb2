"""Trains Hoekendijk et al.'s regressor with fastai: 2 frozen and 8 unfrozen epochs, at 256 px.

    .peers/bin/python benchmarks/peers/fastai_train.py IMAGES.csv [BATCHES]

Prints JSON: the seconds of an epoch in each stage and of all ten, and the test MAE. Given BATCHES,
it runs only that many of each stage and of validation, scales their median up, and gives no MAE.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
import timm
import torch
from fastai.vision import all as fastai

STAGES = {"frozen": (2, slice(3e-2)), "unfrozen": (8, slice(3e-4, 3e-2))}


class Stopwatch(fastai.Callback):
    """Times batches from end to end, so that waiting for the loader counts."""

    def __init__(self, batches):
        self.batches, self.ends = batches, {True: [], False: []}

    def after_batch(self):
        ends = self.ends[self.training]
        ends.append(time.perf_counter())
        if len(ends) > self.batches:
            raise fastai.CancelTrainException if self.training else fastai.CancelValidException

    def epoch_s(self, loaders):
        batch_s = {training: np.median(np.diff(ends)) for training, ends in self.ends.items()}
        return batch_s[True] * len(loaders.train) + batch_s[False] * loaders.valid.n / loaders.bs


def build_learner(images):
    warps = fastai.aug_transforms(max_rotate=0, max_zoom=1.05, pad_mode="zeros")
    loaders = fastai.DataBlock(
        blocks=(fastai.ImageBlock, fastai.RegressionBlock),
        get_x=fastai.ColReader("image"),
        get_y=fastai.ColReader("count"),
        splitter=fastai.ColSplitter("split", on="val"),
        item_tfms=fastai.Resize(256, method="squish"),
        batch_tfms=[*warps, fastai.Normalize.from_stats(*fastai.imagenet_stats)],
    ).dataloaders(images, bs=32)
    huber = fastai.BaseLoss(torch.nn.SmoothL1Loss, floatify=True, is_2d=False)
    learner = fastai.vision_learner(loaders, fastai.resnet18, pretrained=False, loss_func=huber)
    # Torchvision's ImageNet weights, from the copy that wildtally has fetched.
    layers = list(timm.create_model("resnet18.tv_in1k", pretrained=True).children())
    learner.model[0].load_state_dict(torch.nn.Sequential(*layers[:-2]).state_dict())
    return learner


def main(table, batches=None):
    fastai.set_seed(0)
    images, figures = pd.read_csv(table), {"mae": None}
    test = images[images["split"] == "test"]
    learner = build_learner(images.drop(test.index).reset_index())
    with learner.no_bar(), learner.no_logging():
        for (stage, (epochs, rates)), begin in zip(
            STAGES.items(), [learner.freeze, learner.unfreeze], strict=True
        ):
            begin()
            if batches:
                learner.fit_one_cycle(1, rates, cbs=(watch := Stopwatch(int(batches))))
                figures[stage] = watch.epoch_s(learner.dls)
            else:
                started = time.perf_counter()
                learner.fit_one_cycle(epochs, rates)
                figures[stage] = (time.perf_counter() - started) / epochs
        if not batches:
            counts, _ = learner.get_preds(dl=learner.dls.test_dl(test))
            figures["mae"] = (test["count"] - counts[:, 0].numpy()).abs().mean()
    figures["all"] = sum(figures[stage] * epochs for stage, (epochs, _) in STAGES.items())
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
