"""Measures the duplicate search on a real data set: recall of planted copies, and wrong grouping.

Usage: python tests/perf/evaluate_duplicates.py DATA [--copies 1000] [--seed 0] [--leaf-ids FILE.csv]
"""

import argparse
import posixpath
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ImageOps
from sklearn.metrics import pair_confusion_matrix

from leafbench.data.containers import open_container
from leafbench.data.decoding import open_image
from leafbench.data.duplicates.keypoint_cache import KeypointCache
from leafbench.data.duplicates.search import find_duplicates
from leafbench.data.image_cache import ImageCache
from leafbench.utils.hashing import hash_bytes

sys.path.insert(0, str(Path(__file__).parent.parent))
from factories import encode_image
from image_edits import apply_random_edits


class ContainerWithCopies:
    """The files of `container`, and the contents `copies` by name."""

    def __init__(self, container, copies):
        self.container, self.copies, self.location = container, copies, container.location

    def read(self, name):
        return self.copies.get(name) or self.container.read(name)

    def get_change_token(self, name):
        return hash_bytes(self.copies[name]).hex() if name in self.copies else self.container.get_change_token(name)


def group_files(container, names):
    """Return the subject ID of each readable file, indexed by name."""
    start_time = time.process_time()
    with closing(KeypointCache()) as cache:
        images = ImageCache(container, names, 32, keypoint_cache=cache)
    subject_ids = pd.Series(find_duplicates(images).subject_ids, images.names)
    print(f"Grouped {len(subject_ids):,} images in {time.process_time() - start_time:.1f} s of CPU time.")
    return subject_ids


def create_copy(content, rng):
    """Return an edited JPEG of at most about 480 px, and its edit count."""
    image = open_image(content)
    image.thumbnail((480, 480))
    image, edit_count = apply_random_edits(ImageOps.exif_transpose(image).convert("RGB"), rng)
    return encode_image(image, "JPEG", quality=int(rng.integers(60, 95))), edit_count


def print_fraction(description, is_counted):
    print(f"{description}: {is_counted.sum():,} of {len(is_counted):,} ({is_counted.mean():.2%})")


def evaluate_planted_copies(container, original_ids, copy_count, seed):
    rng = np.random.default_rng(seed)
    sources = rng.choice(sorted(original_ids.index), min(copy_count, len(original_ids)), replace=False).tolist()
    contents, edit_counts = zip(*(create_copy(container.read(name), rng) for name in sources), strict=True)
    copies = {f"planted-{index}.jpg": content for index, content in enumerate(contents)}
    subject_ids = group_files(ContainerWithCopies(container, copies), [*original_ids.index, *copies])
    copy_ids = subject_ids[list(copies)].to_numpy()
    is_found = copy_ids == subject_ids[sources].to_numpy()
    print_fraction("Planted copies grouped with their source", is_found)
    print_fraction("  with one edit", is_found[np.array(edit_counts) == 1])
    print_fraction("  with two to four edits", is_found[np.array(edit_counts) > 1])
    is_grouped = np.isin(copy_ids, subject_ids[original_ids.index])
    print_fraction("Planted copies grouped with other originals only", is_grouped & ~is_found)


def evaluate_leaf_ids(subject_ids, csv_path):
    """Compare the groups with the CSV's leaf IDs, for the files whose leaf has two or more rows."""
    rows = pd.read_csv(csv_path)
    rows = rows[rows["leaf_id"].duplicated(keep=False) & ~rows["leaf_id"].str.startswith("fallback", na=True)]
    leaf_by_file_name = dict(zip(rows["path"].map(posixpath.basename), rows["leaf_id"], strict=True))
    leaf_ids = subject_ids.index.map(lambda name: leaf_by_file_name.get(posixpath.basename(name)))
    table = pd.DataFrame({"group": subject_ids.to_numpy(), "leaf": leaf_ids}).dropna()
    (_, false_positives), (false_negatives, true_positives) = pair_confusion_matrix(table["leaf"], table["group"])
    print(f"Same-leaf pairs: recall {true_positives / (true_positives + false_negatives):.2%}", end=", ")
    print(f"precision {true_positives / max(1, true_positives + false_positives):.2%}")
    print_fraction("Images grouped with another image of their leaf", table.duplicated(keep=False))
    print_fraction("Images grouped with another leaf", table.groupby("group")["leaf"].transform("nunique") > 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory or an archive of images")
    parser.add_argument("--copies", type=int, default=1000, help="number of copies to plant")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--leaf-ids", type=Path, help="a CSV with the columns path and leaf_id")
    arguments = parser.parse_args()
    container = open_container(arguments.data)
    subject_ids = group_files(container, list(container.names))
    print_fraction("Originals grouped with another original", subject_ids.duplicated(keep=False))
    if arguments.leaf_ids:
        evaluate_leaf_ids(subject_ids, arguments.leaf_ids)
    if arguments.copies:
        evaluate_planted_copies(container, subject_ids, arguments.copies, arguments.seed)


if __name__ == "__main__":
    main()
