"""Counts a folder of photos with fastai, as Hoekendijk et al. did, with untrained weights.

    .peers/bin/python benchmarks/peers/fastai_preds.py PHOTOS COUNTS.csv

Prints the seconds that `get_preds` itself took.
"""

import sys
import time

import pandas as pd
from fastai.vision import all as fastai

photos = fastai.get_image_files(sys.argv[1])
loaders = fastai.DataBlock(
    blocks=(fastai.ImageBlock, fastai.RegressionBlock),
    get_y=lambda _: 0.0,
    item_tfms=fastai.Resize((708, 1064), method="squish"),
    batch_tfms=fastai.Normalize.from_stats(*fastai.imagenet_stats),
).dataloaders(photos, bs=2)
learner = fastai.vision_learner(loaders, fastai.resnet18, pretrained=False, n_out=1)
with learner.no_bar():
    started = time.perf_counter()
    counts, _ = learner.get_preds(dl=loaders.test_dl(photos))
    print(time.perf_counter() - started)
pd.DataFrame({"image": list(photos), "count": counts[:, 0].numpy()}).to_csv(
    sys.argv[2], index=False
)
