"""The axes of a study, whose combinations multiply its variants."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from ..config.factors import describe_factor
from ..config.run_options import RecipeSource, RunOptions
from ..config.study import StudySpec
from ..data.dataset import Dataset
from ..data.training_subsets import select_training_fraction, select_training_shots
from ..storage.schemas import Factors


@dataclass(frozen=True)
class GridPoint:
    """One value of each axis. None means that the study does not set the axis."""

    recipe: RecipeSource
    image_size: int | None
    train_fraction: float | None
    shots: int | None
    field_fraction: float | None
    # The values of the axes that vary.
    factors: Factors

    @property
    def name_suffix(self) -> str:
        return "".join(f"-{describe_factor(axis, value)[0]}" for axis, value in self.factors.items())

    @property
    def title_suffix(self) -> str:
        return "".join(f", {describe_factor(axis, value)[1]}" for axis, value in self.factors.items())

    def select_training_images(self, dataset: Dataset) -> Dataset:
        if self.train_fraction is not None:
            return select_training_fraction(dataset, self.train_fraction)
        return dataset if self.shots is None else select_training_shots(dataset, self.shots)


def expand_grid(study: StudySpec, options: RunOptions, default_recipe: str) -> list[GridPoint]:
    """Return all combinations. `--recipe` and `--image-size` replace the study's axes."""
    recipe = options.recipe if isinstance(options.recipe, Mapping) else str(options.recipe or "")
    axes: dict[str, list[Any]] = {
        "recipe": [recipe] if recipe else study.recipes or [default_recipe],
        "image_size": [] if options.image_size or "image_size" in options.set else study.image_sizes,
        "train_fraction": study.train_fractions,
        "shots": study.shots,
        "field_fraction": study.field_fractions,
    }
    points = []
    for combination in product(*(values or [None] for values in axes.values())):
        values: dict[str, Any] = dict(zip(axes, combination, strict=True))
        labels = values | {"recipe": Path(str(values["recipe"])).stem}
        points.append(GridPoint(**values, factors={axis: labels[axis] for axis in axes if len(axes[axis]) > 1}))
    return points
