"""Prints the seconds that DeepForest's `predict_tile` takes, once it is loaded and warm.

    .peers/bin/python benchmarks/peers/deepforest_tile.py SCENE

Its RetinaNet enlarges any patch to 800 px, so that is its native scale, and its fastest. The
weights are untrained and find nothing, which spares it the merging of boxes.
"""

import sys
import tempfile
import time

import numpy as np
from deepforest.main import deepforest
from torchvision.models.detection import retinanet_resnet50_fpn

PATCH_PX = 800

with tempfile.TemporaryDirectory() as logs:
    # The network that DeepForest builds, less the download of its weights.
    retinanet = retinanet_resnet50_fpn(weights_backbone=None, num_classes=1, score_thresh=0.1)
    model = deepforest(model=retinanet, config_args={"log_root": logs})
    model.predict_tile(image=np.zeros((PATCH_PX, PATCH_PX, 3), np.uint8), patch_size=PATCH_PX)
    started = time.perf_counter()
    model.predict_tile(path=sys.argv[1], patch_size=PATCH_PX)
    print(f"\n{time.perf_counter() - started}")
