"""Study specifications: the variants to train, the axes to cross them with, and the contrasts to test."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..errors import LeafbenchError
from ..models.spec import is_file_model
from ..utils.filesystem import PathLike
from ..utils.formatting import format_name_list, format_suggestion
from .choices import DATASET_NAMES
from .recipe import MAX_IMAGE_SIZE, MIN_IMAGE_SIZE
from .recipe_loader import check_setting_names
from .recipe_presets import RECIPE_NAMES
from .toml_file import read_toml

BUILTIN_STUDY_PATHS = {path.stem: path for path in sorted(Path(__file__).with_name("studies").glob("*.toml"))}
_AXES = ("recipes", "image_sizes", "train_fractions", "shots", "field_fractions")

SettingValue = bool | int | float | str


class _StrictModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class Variant(_StrictModel):
    model: str
    # These two default to the model's.
    name: Annotated[str, Field(min_length=1)] | None = None
    title: str | None = None
    model_arguments: dict[str, Any] = {}
    recipe_overrides: dict[str, Any] = {}
    # None uses CutMix if the model's paper does, or if cutmix_probability is overridden.
    cutmix: bool | None = None

    @property
    def key(self) -> str:
        """The name by which contrasts and `--models` refer to this variant."""
        return self.name or self.model


class Contrast(_StrictModel):
    """A paired comparison of two variants that differ only in the component `name`."""

    name: str
    treatment: str
    baseline: str


class SearchRange(_StrictModel):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def check_bounds(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and positive if log is true")
        return self


SearchSpace = dict[str, SearchRange | Annotated[list[SettingValue], Field(min_length=2)]]


class StudySpec(_StrictModel):
    name: str
    description: str = ""
    # The default of --dataset.
    dataset: Annotated[str, Field(min_length=1)] = "demo"
    # If set, the report scores the trained models on this data set, beside their accuracy on their own.
    test_dataset: Annotated[str, Field(min_length=1)] | None = None
    variants: Annotated[list[Variant], Field(min_length=1)]
    # Replaces `variants` under a recipe with frozen features.
    frozen_variants: list[Variant] = []
    contrasts: list[Contrast] = []

    recipes: list[str] = []
    image_sizes: list[Annotated[int, Field(ge=MIN_IMAGE_SIZE, le=MAX_IMAGE_SIZE)]] = []
    train_fractions: list[Annotated[float, Field(gt=0, le=1)]] = []
    # Numbers of training images per class.
    shots: list[Annotated[int, Field(ge=1)]] = []
    # Fractions of field images in a mix with PlantVillage.
    field_fractions: list[Annotated[float, Field(gt=0, lt=1)]] = []

    # The recipe settings that `--tune` searches besides the learning rate.
    search: SearchSpace = {}
    # Models that appear only in the table of published results.
    quoted_models: list[str] = []

    @model_validator(mode="after")
    def check_consistency(self) -> Self:
        keys = [variant.key for variant in self.variants]
        for name, values in {"variants": keys, **{axis: getattr(self, axis) for axis in _AXES}}.items():
            if repeated := [str(value) for value, count in Counter(values).items() if count > 1]:
                raise ValueError(f"{name} has {format_name_list(repeated)} more than once")
        if self.train_fractions and self.shots:
            raise ValueError("train_fractions and shots both set the training set's size; keep one")
        for contrast in self.contrasts:
            for key in (contrast.treatment, contrast.baseline):
                if key not in keys:
                    choices = format_name_list(keys, 20)
                    raise ValueError(f"the contrast {contrast.name!r} names {key!r}, but the variants are {choices}")
            if contrast.treatment == contrast.baseline:
                raise ValueError(f"the contrast {contrast.name!r} compares {contrast.baseline!r} with itself")
        return self


def load_study(name: PathLike) -> StudySpec:
    """Load a built-in study or a TOML file. Paths in a file are relative to that file."""
    path = BUILTIN_STUDY_PATHS.get(str(name), Path(name).expanduser())
    if not path.is_file():
        raise LeafbenchError(
            f"Unknown study {str(name)!r}.{format_suggestion(str(name), BUILTIN_STUDY_PATHS)} "
            f"Use a TOML file or one of: {', '.join(BUILTIN_STUDY_PATHS)}."
        )
    values = {"name": path.stem, **read_toml(path)}
    if "recipe" in values:
        if "recipes" in values:
            raise LeafbenchError(f"{name} has both recipe and recipes. Keep one.")
        values["recipes"] = [values.pop("recipe")]
    try:
        study = StudySpec.model_validate(values)
    except ValidationError as error:
        raise LeafbenchError(f"{name}: " + " ".join(map(_describe_error, error.errors()[:5]))) from error
    check_setting_names(study.search, f"The search table of {name}")
    variants = [
        variant.model_copy(update={"model": str(path.parent / Path(variant.model).expanduser())})
        if is_file_model(variant.model)
        else variant
        for variant in study.variants
    ]
    # Contrasts name a variant as the file spells it.
    keys = {old.key: new.key for old, new in zip(study.variants, variants, strict=True)}
    contrasts = [Contrast(name=c.name, treatment=keys[c.treatment], baseline=keys[c.baseline]) for c in study.contrasts]
    recipes = [item if item in RECIPE_NAMES else str(path.parent / Path(item).expanduser()) for item in study.recipes]
    dataset_paths = {
        key: str(path.parent / Path(values[key]).expanduser())
        for key in {"dataset", "test_dataset"} & values.keys()
        if values[key] not in DATASET_NAMES
    }
    return study.model_copy(update={"variants": variants, "contrasts": contrasts, "recipes": recipes, **dataset_paths})


def _describe_error(detail: Any) -> str:
    location = " ".join(
        f"#{part + 1}" if isinstance(part, int) else part for part in detail["loc"] if "[" not in str(part)
    )
    if detail["type"] == "extra_forbidden":
        valid_keys = [
            "recipe",
            *(key for model in (StudySpec, Variant, Contrast, SearchRange) for key in model.model_fields),
        ]
        return f"{location} is not a valid key.{format_suggestion(str(detail['loc'][-1]), valid_keys)}"
    if detail["type"] == "missing":
        return f"{location} is missing."
    if detail["type"] == "value_error":
        return f"{location}{': ' * bool(location)}{detail['ctx']['error']}."
    return f"{location} is {detail['input']!r}. {detail['msg']}."
