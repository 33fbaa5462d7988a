"""Checks names and settings before torch is imported or a directory is created."""

from collections.abc import Sequence

from ..config.choices import check_dataset_name, check_device_type
from ..config.recipe_loader import Overrides, collect_flag_overrides, load_recipe_stack
from ..config.run_options import RunOptions
from ..config.study import StudySpec
from ..models.name_checks import check_model_name


def check_run_options(options: RunOptions, study: StudySpec) -> None:
    check_device_type(options.device)
    for dataset in (options.dataset, *filter(None, [study.test_dataset])):
        check_dataset_name(dataset)
    check_study_models(study, options.models)
    flags = collect_flag_overrides(epochs=options.epochs, image_size=options.image_size, batch_size=options.batch_size)
    # The valid values of a setting do not depend on the base recipe, whose default depends on the device.
    for recipe in [options.recipe] if options.recipe else study.recipes or ["quick"]:
        stack = load_recipe_stack(recipe)
        for variant in study.variants:
            if not options.models or variant.key in options.models:
                overrides = Overrides(f"The variant {variant.key!r}", variant.recipe_overrides)
                stack.add_overrides(overrides, Overrides("--set", options.set), flags).resolve()
        stack.add_overrides(Overrides("--set", options.set), flags).resolve()


def check_study_models(study: StudySpec, names: Sequence[str]) -> None:
    """Check the models that `names` select, by default all of the study's. A name that is no variant is a model."""
    model_by_key = {variant.key: variant.model for variant in study.variants}
    for name in names or model_by_key:
        check_model_name(model_by_key.get(name, name), () if name in model_by_key else model_by_key)
