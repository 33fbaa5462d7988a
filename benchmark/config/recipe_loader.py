"""Resolves a recipe from a built-in one and the overrides in files and options."""

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

from pydantic import ValidationError

from ..errors import LeafbenchError
from ..utils.formatting import format_suggestion
from .choices import check_choice
from .recipe import Recipe
from .recipe_presets import BEST, PAPER_RECIPES, QUICK, RECIPE_NAMES, SYNTHETIC_OVERRIDES, get_scratch_overrides
from .run_options import RecipeSource
from .toml_file import read_toml

SETTING_NAMES = [field.name for field in fields(Recipe) if field.name != "name"]


class Overrides(NamedTuple):
    # Names the source in errors. None stands for each setting's own command-line flag.
    origin: str | None
    values: Mapping[str, Any]


@dataclass(frozen=True)
class RecipeStack:
    """A built-in recipe and the overrides that apply to it, in increasing order of precedence."""

    name: str
    base: Recipe
    layers: Sequence[Overrides] = ()

    def add_overrides(self, *layers: Overrides) -> Self:
        for origin, values in layers:
            check_setting_names(values, origin or "The command")
        return replace(self, layers=[*self.layers, *layers])

    def is_overridden(self, setting: str) -> bool:
        return any(setting in layer.values for layer in self.layers)

    def resolve(self, scratch_image_count: int | None = None) -> Recipe:
        """Return the recipe. `scratch_image_count` is the size of the training set of a model with random weights."""
        values: dict[str, Any] = asdict(self.base) | {"name": self.name}
        if scratch_image_count:
            values |= get_scratch_overrides(self.base, scratch_image_count)
        for layer in self.layers:
            values |= layer.values
        try:
            recipe = Recipe(**values)
        except ValidationError as error:
            detail = error.errors()[0]
            key = str(detail["loc"][0])
            origin = next(layer.origin for layer in reversed(self.layers) if key in layer.values)
            location = f"{origin}: {key}" if origin else f"--{key.replace('_', '-')}"
            choices = get_args(Recipe.__annotations__[key]) if detail["type"] == "literal_error" else ()
            suggestion = format_suggestion(str(detail["input"]), choices)
            raise LeafbenchError(f"{location} is {detail['input']!r}. {detail['msg']}.{suggestion}") from error
        if recipe.frozen_features:
            return replace(disable_augmentation(recipe), start_scale=1.0, cutmix_probability=0.0)
        return recipe


def load_recipe_stack(
    recipe: RecipeSource, *, default_base: str = "quick", paper: str = "faf-net", synthetic: bool = False
) -> RecipeStack:
    """Load a built-in recipe, a TOML file, or a mapping with the keys of such a file.

    `default_base` is the base of a recipe that names none, and `paper` selects the recipe named "paper".
    """
    name = origin = str(recipe)
    values: dict[str, Any] = {"base": name}
    if isinstance(recipe, Mapping):
        name, origin, values = "custom", "The recipe", dict(recipe)
    elif recipe not in RECIPE_NAMES:
        if not (path := Path(name).expanduser()).is_file():
            raise LeafbenchError(
                f"The recipe {name!r} is not a TOML file, nor one of {', '.join(RECIPE_NAMES)}."
                + format_suggestion(name, RECIPE_NAMES)
            )
        values = read_toml(path)
    check_choice(f"{origin}: base", base := values.pop("base", default_base), RECIPE_NAMES)
    # The file name distinguishes a modified recipe from the built-in one in records.
    stack = RecipeStack(Path(name).name, {"paper": PAPER_RECIPES[paper], "quick": QUICK, "best": BEST}[base])
    return stack.add_overrides(Overrides("demo", SYNTHETIC_OVERRIDES if synthetic else {}), Overrides(origin, values))


def load_recipe(
    name: str | Path,
    *,
    default_base: str = "quick",
    paper: str = "faf-net",
    synthetic: bool = False,
    **flags: int | None,
) -> Recipe:
    """Return the recipe `name`, with the `flags` that are not None applied."""
    stack = load_recipe_stack(name, default_base=default_base, paper=paper, synthetic=synthetic)
    return stack.add_overrides(collect_flag_overrides(**flags)).resolve()


def collect_flag_overrides(**flags: int | None) -> Overrides:
    return Overrides(None, {key: value for key, value in flags.items() if value is not None})


def check_setting_names(values: Mapping[str, Any], origin: str) -> None:
    for key in values:
        if key not in SETTING_NAMES:
            hint = (
                format_suggestion(str(key), [*SETTING_NAMES, "base"])
                or f" The settings are: {', '.join(SETTING_NAMES)}."
            )
            raise LeafbenchError(f"{origin} has the unknown setting {key!r}.{hint}")


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Parse the values of `--set KEY=VALUE`. A value is a TOML literal, or else a string."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, separator, text = (part.strip() for part in assignment.partition("="))
        if not separator:
            raise LeafbenchError(f"--set {assignment} has no value. Write KEY=VALUE, such as learning_rate=1e-3.")
        values[key] = text
        with suppress(tomllib.TOMLDecodeError):
            values[key] = tomllib.loads(f"value = {text.lower()}")["value"]
    return values


def disable_augmentation(recipe: Recipe) -> Recipe:
    """Return `recipe` without geometric and color augmentation."""
    return replace(
        recipe,
        min_crop_area=1.0,
        flips="none",
        rotation_degrees=0.0,
        zoom=0.0,
        blur_sigma=0.0,
        brightness=0.0,
        contrast=0.0,
        saturation=0.0,
        hue=0.0,
    )
