"""The product's training steps and runtime, put together with only torch, timm and numpy.

Plain objects stand for a study's settings and a model's card, which need pydantic, and a plain
loop for Lightning's. PyYAML, Pillow and safetensors come with timm.
"""

import time
from dataclasses import replace
from importlib.resources import files
from types import SimpleNamespace

import numpy as np
import PIL.Image
import torch
import yaml
from safetensors.torch import save_file

from benchmarks.gpu.beaches import SEAL_PX
from wildtally.datasets.chips import Chip, prepare_chips
from wildtally.imagery.bands import RGB
from wildtally.imagery.image import Image, ImageFacts, Pixels
from wildtally.inference.runtimes import run_window
from wildtally.inference.scanner import Scanner, Tiling
from wildtally.models.density import add_density
from wildtally.models.export import NETWORKS
from wildtally.models.files import WEIGHTS
from wildtally.models.unets import measure_reach_px
from wildtally.storage.threads import map_ahead
from wildtally.tasks.detection.crops import Crops
from wildtally.tasks.detection.setup import DetectionSetup
from wildtally.tasks.devices import autocast, device
from wildtally.tasks.regression.setup import RegressionSetup, SqueezedImages
from wildtally.training.data import choose_batch_size, training_loader
from wildtally.training.hardware import ALONE
from wildtally.training.optim import build_optimizer, build_schedule, set_trainable, stages_of
from wildtally.training.state import snapshot
from wildtally.training.step import TrainingStep

TASKS = ("regression", "detection")
WINDOW_PX = 1536
# The defaults of a study that are not zero, of those that a training step reads.
DEFAULTS = {"least_steps": 1, "rate_spread": 1, "focal_gamma": 0.5, "focal_alpha": 0.5}


class Settings(SimpleNamespace):
    def __getattr__(self, name):
        """What a recipe leaves out is off."""
        if name.startswith("_"):
            raise AttributeError(name)
        return 0


def recipe_of(task):
    recipes = files("wildtally.study").joinpath("recipes", f"{task}.yaml").read_text("utf-8")
    return yaml.safe_load(recipes)["default"]


def settings_for(task, **changes):
    stated = DEFAULTS | recipe_of(task)["training"] | changes
    return Settings(**stated | {"augmentation": Settings(**stated["augmentation"])})


class Photo(Image):
    def __init__(self, path, size=None):
        with PIL.Image.open(path) as photo:
            self.values = np.array(photo.resize(size, PIL.Image.BILINEAR) if size else photo)
        self.facts = ImageFacts(*self.values.shape[1::-1], RGB, "uint8", None)

    def _read_inside(self, window):
        return Pixels(self.values[window.within(self.facts.extent)].copy())


def setup_for(task, photos, sizes, *, epochs, examples=None, **changes):
    """The default recipe from random weights, with `changes`. `photos` are seals by path."""
    size = (sizes.input_px,) * 2 if task == "regression" else None
    photos = dict(list(photos.items())[:examples])

    def read(path):
        pixels = Pixels(Photo(path, size).values)
        return [Chip(pixels, pixels.valid_mask)]

    chips = prepare_chips(list(photos), read, identity=[list(photos), size])
    card = SimpleNamespace(
        task=task,
        network=recipe_of(task)["model"]["network"],
        encoder=sizes.encoder,
        classes=("seal",),
        imagery=SimpleNamespace(bands=RGB),
        scaling=chips.measure_scaling(),
        input_size=size,
        count_factor=1,
        density=None,
    )
    torch.manual_seed(0)
    network = NETWORKS[card.network](card.encoder, bands=3, classes=1, pretrained=False)
    settings = settings_for(task, **changes)
    if task == "regression":
        totals = np.array([len(seals) for seals in photos.values()], np.float32)
        network.expect(torch.tensor([totals.mean()]), input_px=sizes.input_px**2)
        images = SqueezedImages(chips, totals, totals[:, None])
        return RegressionSetup(card, network, settings, images, (), 1, epochs)

    if settings.density:
        add_density(network, classes=1)
    card.margin_px = measure_reach_px(network, bands=3)
    card.alignment_px, card.output_stride = network.alignment_px, network.output_stride
    card.peak_radius, card.threshold, sigma_px = 2, sizes.threshold, SEAL_PX / 8
    # Each is of the first class, and all observers marked it.
    marks = [[np.insert(it, [2, 2], [0, 1], axis=1).astype(np.float32)] for it in photos.values()]
    crops = Crops(chips, marks, card, sizes.crop_px, network.border_px, sigma_px, len(photos))
    crops = replace(
        crops,
        scale_change=settings.augmentation.scale,
        density_sigma_px=sigma_px if settings.density else None,
    )
    return DetectionSetup(card, network, settings, crops, (), 1, epochs, radius_px=SEAL_PX / 2)


def train(setup):
    """Gives each epoch's loss and seconds."""
    network = setup.network.to(device(), memory_format=torch.channels_last).train()
    batch_size, (stage,) = choose_batch_size(setup, ALONE), stages_of(setup)
    set_trainable(network, stage)
    batches = training_loader(setup, batch_size=batch_size, seed=0)
    optimizer, step = build_optimizer(setup, stage, stage.learning_rate), TrainingStep(setup)
    schedule = build_schedule(
        optimizer, setup.settings.schedule, epochs=stage.epochs, steps_an_epoch=len(batches)
    )
    torch.backends.cudnn.benchmark = True
    for epoch in range(stage.epochs):
        batches.batch_sampler.set_epoch(epoch)
        started, losses = time.perf_counter(), []
        for batch in batches:
            with autocast():
                loss = step.loss([values.to(device(), non_blocking=True) for values in batch])
            losses.append(loss.detach().clone())
            optimizer.zero_grad()
            step.backward(loss)
            optimizer.step()
            schedule.step()
        yield torch.stack(losses).mean().item(), time.perf_counter() - started


def as_bundle(setup, folder):
    folder.mkdir()
    save_file(snapshot(setup.network.state_dict()), folder / WEIGHTS)
    return SimpleNamespace(folder=folder, card=setup.card)


def count(bundle, runtime, paths):
    """Each photo's count, and the descriptions from which drift is scored."""
    card = bundle.card

    def squeezed(path):
        pixels = Pixels(Photo(path, card.input_size).values)
        counts, *_, described = run_window(runtime, pixels, card.scaling, describe=True)
        return counts.sum(), [described.mean(axis=(0, 1))]

    def scanned(path):
        geometry = card.margin_px, card.alignment_px, card.output_stride, card.peak_radius
        scanner = Scanner(
            runtime,
            scaling=card.scaling,
            tiling=Tiling(WINDOW_PX, *geometry),
            min_score=card.threshold,
            appraise=lambda descriptions: descriptions,
        )
        scan = scanner.scan(Photo(path), scale=1)
        return len(scan.detections.scores), [region.values for region in scan.regions]

    one = squeezed if card.task == "regression" else scanned
    counts, descriptions = zip(*map_ahead(one, paths, threads=runtime.lanes + 1), strict=True)
    return np.array(counts), np.concatenate(descriptions)
