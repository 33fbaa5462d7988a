"""Trains a small and a large model on three data sets, and prints how often `predict` flags each kind of image.

The `development` images are for choosing a method, and the `test` images for reporting. They share no crop, web page
or random seed. A second call with the same output directory reuses the images and the runs.
"""

import argparse
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont
from scipy.stats import binomtest

import leafbench
from leafbench.config.run_options import RunOptions
from leafbench.experiments.planner import build_plan
from leafbench.experiments.run import execute_run
from leafbench.storage.run_directory import RunDirectory

MODELS = {
    "small": {"models": ["timm:mobilenetv3_small_100"], "recipe": "quick", "image_size": 128},
    "large": {"models": ["dinov2_small_pool"], "recipe": "best"},
}
# The four crops with the most classes are trained on. The other ten alternate in alphabetical order.
TRAINED_CROPS = ("apple", "corn", "grape", "tomato")
HELD_OUT_CROPS = {
    "development": ("blueberry", "orange", "pepper", "bell_pepper", "raspberry", "squash"),
    "test": ("cherry", "peach", "potato", "soybean", "soyabean", "strawberry"),
}
HELD_OUT_IMAGE_COUNT = {"development": 150, "test": 200}
NO_LEAF_IMAGE_COUNT = {"development": 20, "test": 48}
SCREENS_PER_PAGE = 4
# The data set whose held-out crops each trained model is tested on.
HELD_OUT_SOURCE = {
    "plantvillage-extended": "plantvillage",
    "plantvillage": "plantvillage",
    "plantpathology": "plantdoc",
    "plantdoc": "plantdoc",
}


def shuffle_paths(paths):
    paths = sorted(paths)
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]


def list_classes(directory, crops):
    return {
        path.name: shuffle_paths(path.iterdir()) for path in directory.iterdir() if path.name.lower().startswith(crops)
    }


def copy_images(paths, directory):
    directory.mkdir(parents=True, exist_ok=True)
    for index, path in enumerate(paths):
        shutil.copyfile(path, directory / f"{index}-{path.name}")


def write_splits(paths_by_class, directory, **count_by_split):
    for name, paths in paths_by_class.items():
        start = 0
        for split, count in count_by_split.items():
            copy_images(paths[start : start + count], directory / split / name)
            start += count


def write_leaf_images(arguments, directory):
    classes = list_classes(arguments.plantvillage, TRAINED_CROPS)
    write_splits(classes, directory / "plantvillage", test=9, val=7, train=30)
    write_splits(classes, directory / "plantvillage-extended", test=20, val=20, train=120)
    labels = pd.read_csv(arguments.plantpathology / "train.csv").query("not labels.str.contains(' ')")
    paths_by_class = {
        name: shuffle_paths(arguments.plantpathology / "train_images" / image for image in rows["image"])
        for name, rows in labels.groupby("labels")
    }
    write_splits(paths_by_class, directory / "plantpathology", test=33, val=25, train=80)
    write_splits(list_classes(arguments.plantdoc / "train", TRAINED_CROPS), directory / "plantdoc", val=9, train=35)
    write_splits(list_classes(arguments.plantdoc / "test", TRAINED_CROPS), directory / "plantdoc", test=100)
    for name, source in (("plantvillage", arguments.plantvillage), ("plantdoc", arguments.plantdoc / "train")):
        for purpose, crops in HELD_OUT_CROPS.items():
            classes = list_classes(source, crops)
            for class_name, paths in classes.items():
                count = HELD_OUT_IMAGE_COUNT[purpose] // len(classes)
                copy_images(paths[:count], directory / purpose / name / class_name)


def draw_blank(generator, index):
    """Return black, white, and then grays and colors, every second pair with sensor noise."""
    color = 255 * index if index < 2 else generator.integers(0, 256, 3 if index % 2 else 1)
    pixels = color + generator.normal(0, 3 * (index // 2 % 2), (480, 640, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def draw_noise(generator, index):
    """Return uniform or Gaussian noise, in gray or color, with a grain of 1 to 8 pixels."""
    side = 256 // generator.choice([1, 2, 4, 8])
    shape = (side, side, 3) if index // 2 % 2 else (side, side)
    pixels = generator.uniform(0, 256, shape) if index % 2 else generator.normal(128, 50, shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize((256, 256), Image.Resampling.NEAREST)


def draw_document(generator, index):
    """Return a page of text, every second one tilted on a colored desk."""
    words = Path(np.__file__).read_text().split()
    font_path = generator.choice(sorted(Path(matplotlib.get_data_path(), "fonts/ttf").glob("DejaVu*f.ttf")))
    font_size = int(generator.integers(11, 26))
    page = Image.new("RGB", (620, 877), tuple(generator.integers(225, 256, 3)))
    lines = [" ".join(generator.choice(words, 12))[: 900 // font_size] for _ in range(560 // font_size)]
    ImageDraw.Draw(page).text((50, 50), "\n".join(lines), "black", ImageFont.truetype(font_path, font_size))
    desk_color = tuple(generator.integers(30, 200, 3))
    return page.rotate(generator.uniform(-20, 20), expand=True, fillcolor=desk_color) if index % 2 else page


def capture_screens(page_path, index):
    """Return the first screens of a web page, at a desktop's or a phone's size, in light or dark mode."""
    width, height = (500, 1000) if index % 2 else (1280, 800)
    with TemporaryDirectory() as directory:
        path = Path(directory, "screenshot.png")
        options = [f"--screenshot={path}", f"--window-size={width},{height * SCREENS_PER_PAGE}"]
        options += [f"--user-data-dir={directory}", "--headless", "--no-sandbox", "--disable-gpu"]
        # The pages are local files, and nothing that they link to is fetched.
        options += ["--host-resolver-rules=MAP * ~NOTFOUND"]
        options += ["--blink-settings=forceDarkModeEnabled=true"] * (index % 3 == 0)
        subprocess.run(["chromium", *options, page_path.resolve().as_uri()], check=True, capture_output=True)
        with Image.open(path) as image:
            return [image.crop((0, row * height, width, (row + 1) * height)) for row in range(SCREENS_PER_PAGE)]


def write_no_leaf_images(pages_directory, directory):
    pages = iter(shuffle_paths(path for path in pages_directory.rglob("*.html") if 20e3 < path.stat().st_size < 200e3))
    for seed, (purpose, count) in enumerate(NO_LEAF_IMAGE_COUNT.items()):
        generator = np.random.default_rng(seed)
        images_by_kind = {
            kind: [draw(generator, index) for index in range(count)]
            for kind, draw in (("blank", draw_blank), ("noise", draw_noise), ("document", draw_document))
        }
        images_by_kind["screenshot"] = [
            screen for index in range(count // SCREENS_PER_PAGE) for screen in capture_screens(next(pages), index)
        ]
        for kind, images in images_by_kind.items():
            (directory / purpose / kind).mkdir(parents=True)
            for index, image in enumerate(images):
                image.save(directory / purpose / kind / f"{index}.png", compress_level=1)


def plan_run(dataset_directory, model):
    plan = build_plan(RunOptions(dataset=str(dataset_directory), **MODELS[model]))
    # Only seed 0 computes heat maps and robustness curves, which are not needed here.
    return replace(plan.runs[0], seed=1), plan.device


def format_rate(flags):
    interval = binomtest(int(flags.sum()), len(flags)).proportion_ci()
    return f"{flags.sum()} of {len(flags)}, {flags.mean():.1%} ({interval.low:.1%} to {interval.high:.1%})"


def print_rates(predictor, images_directory, dataset, purpose):
    own_split = "test" if purpose == "test" else "val"
    directories = {
        f"own {own_split} images": images_directory / "leaves" / dataset / own_split,
        "other crops": images_directory / "leaves" / purpose / HELD_OUT_SOURCE[dataset],
        "no leaf": images_directory / "no-leaf" / purpose,
    }
    for name, directory in directories.items():
        table = predictor.predict(directory)
        print(f"  {name}: {format_rate(table['out_of_distribution'])}")
        if not name.startswith("own"):
            for kind, rows in table.groupby(table["image"].map(lambda image: Path(image).parent.name)):
                print(f"    {kind}: {rows['out_of_distribution'].sum()} of {len(rows)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plantvillage", type=Path, required=True, help="one directory per class")
    parser.add_argument("--plantpathology", type=Path, required=True, help="train.csv and train_images/")
    parser.add_argument("--plantdoc", type=Path, required=True, help="train/ and test/")
    parser.add_argument("--pages", type=Path, required=True, help="HTML files to take screenshots of")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--purpose", choices=HELD_OUT_CROPS, default="test")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--datasets", nargs="+", choices=HELD_OUT_SOURCE, default=list(HELD_OUT_SOURCE))
    arguments = parser.parse_args()
    if not (arguments.out / "leaves").exists():
        write_leaf_images(arguments, arguments.out / "leaves")
    if not (arguments.out / "no-leaf").exists():
        write_no_leaf_images(arguments.pages, arguments.out / "no-leaf")
    for model in arguments.models:
        for dataset in arguments.datasets:
            run = RunDirectory(arguments.out / "runs" / f"{dataset}-{model}")
            if not run.is_finished:
                spec, device = plan_run(arguments.out / "leaves" / dataset, model)
                execute_run(spec, run, device)
            print(f"{dataset}, {model} model, test accuracy {run.read_record().metrics.accuracy:.1%}")
            print_rates(leafbench.load(run.path), arguments.out, dataset, arguments.purpose)


if __name__ == "__main__":
    main()
