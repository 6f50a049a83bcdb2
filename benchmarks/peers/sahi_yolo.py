"""SAHI with YOLO26n in OpenVINO, from files to a table. Prints its seconds once loaded and warm.

    .peers/bin/python benchmarks/peers/sahi_yolo.py MODELS TABLE IMAGE...

The network is exported into MODELS at first use. It is set up for speed: one class, large slices
that overlap by only an animal's length, and no pass over the whole image. The weights are untrained
and find nothing, which spares it the making and merging of boxes.
"""

import argparse
import csv
import os
import time
from contextlib import chdir
from pathlib import Path

# Before the imports, which would report to their makers, and install what they miss.
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", OPENVINO_TELEMETRY_OPTOUT="1")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", type=Path)
parser.add_argument("table", type=Path)
parser.add_argument("images", nargs="*")
parser.add_argument("--slice-px", type=int, default=1280)
parser.add_argument("--overlap-px", type=int, default=64)
parser.add_argument("--batch", type=int, default=1)
arguments = parser.parse_args()
side_px, batch = arguments.slice_px, arguments.batch
(folder := arguments.models.absolute() / f"{side_px}-{batch}").mkdir(parents=True, exist_ok=True)
os.environ["YOLO_CONFIG_DIR"] = str(folder)

import numpy as np  # noqa: E402
from sahi import AutoDetectionModel  # noqa: E402
from sahi.predict import get_sliced_prediction  # noqa: E402

if not (exported := folder / "yolo26n_openvino_model").exists():
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    yolo = YOLO("yolo26n.yaml")
    network = DetectionModel("yolo26n.yaml", nc=1, verbose=False)
    network.args, network.task = yolo.model.args, yolo.model.task
    yolo.model = network
    with chdir(folder):
        yolo.export(format="openvino", imgsz=side_px, batch=batch)

model = AutoDetectionModel.from_pretrained(
    "ultralytics", model_path=str(exported), image_size=side_px, device="cpu", task="detect"
)


def boxes(image):
    return get_sliced_prediction(
        image,
        model,
        slice_height=side_px,
        slice_width=side_px,
        overlap_height_ratio=arguments.overlap_px / side_px,
        overlap_width_ratio=arguments.overlap_px / side_px,
        perform_standard_pred=False,
        batch_size=batch,
        verbose=0,
    ).object_prediction_list


boxes(np.zeros((side_px, side_px, 3), np.uint8))
started = time.perf_counter()
with arguments.table.open("w") as table:
    for image in arguments.images:
        csv.writer(table).writerows([image, *one.bbox.to_xyxy()] for one in boxes(image))
print(f"\n{time.perf_counter() - started}")
