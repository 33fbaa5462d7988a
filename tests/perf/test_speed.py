"""Speed regression benchmarks, run by `tox -e perf`. Baselines are keyed by the test names and parameter IDs."""

from dataclasses import replace
from itertools import count

import pytest
import torch
from factories import create_image, encode_image, write_file

from leafbench.config.recipe_presets import FAF_NET_PAPER
from leafbench.data.containers import DirectoryContainer
from leafbench.data.image_cache import ImageCache
from leafbench.data.preparation import prepare_dataset
from leafbench.data.sources.registry import SOURCES
from leafbench.models.catalog import DEFAULT_MODELS
from leafbench.models.registry import get_model
from leafbench.runtime.allocator import retain_freed_memory
from leafbench.runtime.batch_loader import BatchLoader
from leafbench.runtime.device import resolve_device, synchronize
from leafbench.runtime.inference import enter_eval_mode
from leafbench.training.augmentation import augment_images
from leafbench.training.train_step import TrainStep

DEVICE = resolve_device(None)
RECIPE = replace(FAF_NET_PAPER, image_size=128, batch_size=8, epochs=1)


@pytest.fixture(scope="module", autouse=True)
def configure_allocator():
    """Use the allocator settings of `leafbench run`."""
    with retain_freed_memory():
        yield


@pytest.fixture(scope="module")
def dataset():
    return prepare_dataset(SOURCES["demo"], None, RECIPE.image_size).dataset


@pytest.fixture(scope="module", params=DEFAULT_MODELS)
def train_step(request, dataset):
    spec = get_model(request.param)
    model = spec.build(len(dataset.classes), RECIPE.image_size, pretrained=False)
    return TrainStep(model, RECIPE, dataset, DEVICE, pretrained=False, use_cutmix=spec.cutmix)


@pytest.fixture
def run_benchmark(benchmark):
    return lambda action: benchmark.pedantic(lambda: (action(), synchronize(DEVICE))[0], rounds=5, warmup_rounds=1)


def test_forward_pass(run_benchmark, train_step, dataset):
    images, _ = next(BatchLoader(dataset, dataset.split.train, DEVICE)(8))
    with enter_eval_mode(train_step.model, train_step.session.fusable_pairs):
        assert run_benchmark(lambda: train_step.model(images)).shape == (8, len(dataset.classes))


def test_training_step(run_benchmark, train_step, dataset):
    images, labels = next(BatchLoader(dataset, dataset.split.train, DEVICE)(8))
    with train_step.enter_train_mode():
        loss, _ = run_benchmark(
            lambda: (
                train_step.accumulate_gradients(images, labels, RECIPE.image_size),
                train_step.update_parameters(1e-5),
            )
        )
    assert torch.isfinite(loss)


def test_decoding_into_the_cache(run_benchmark, tmp_path):
    names = [write_file(tmp_path / f"{n}.jpg", encode_image(create_image(n, 1600), "JPEG")).name for n in range(16)]
    cache_directories = (tmp_path / f"cache-{n}" for n in count())
    assert (
        run_benchmark(lambda: ImageCache(DirectoryContainer(tmp_path), names, 224, next(cache_directories))).names
        == names
    )


def test_reading_and_augmenting_an_epoch(run_benchmark, dataset):
    loader = BatchLoader(dataset, dataset.split.train, DEVICE)
    assert run_benchmark(lambda: sum(len(augment_images(images, RECIPE, 128)) for images, _ in loader(32))) == len(
        loader
    )
