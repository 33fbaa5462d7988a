"""Caption text that tables and figures share."""

from collections.abc import Iterable

import pandas as pd

from ..analysis.protocol import list_recipes
from ..analysis.results import StudyResults, VariantResult
from ..data.audit import Audit
from ..storage.schemas import VariantRecord
from ..utils.formatting import escape_unprintable

DEVIATION_LEGEND = "Mean ± SD over seeds."
RECONSTRUCTED_LEGEND = "† Reconstructed from a partial description."


def format_dataset_name(audit: Audit) -> str:
    return f"SYNTHETIC data: {audit.dataset}" if audit.synthetic else audit.dataset


def format_image_credit(audit: Audit) -> str:
    """Return the text below a figure of data set images, which is empty for a user's own images."""
    return f"{format_dataset_name(audit)}. {audit.credit}".strip() if audit.credit or audit.synthetic else ""


def format_values(values: Iterable[int]) -> str:
    """Return the distinct `values` as "1", "1 or 2" or, if there are more, as the range "1 to 3"."""
    lowest, *others = sorted(set(values))
    return f"{lowest} {'to' if len(others) > 1 else 'or'} {others[-1]}" if others else str(lowest)


def format_study_caption(results: StudyResults) -> str:
    """Return one sentence that names the data set, the test set's size, the runs' recipes and the teacher."""
    recipes, fold_count = list_recipes(results), results.study.settings.folds
    dataset = format_dataset_name(results.audit)
    if results.audit.differs_from_official:
        dataset += " (not the official copy)"
    if results.evaluation:
        return f"{dataset}, {len(results.labels):,} test images."
    test_set = f"{len(results.labels):,} test images" + (f" over {fold_count} folds" if fold_count else "")
    if results.laboratory_images:
        test_set += (
            f" from the field ({len(results.laboratory_images.labels):,} laboratory images are scored separately)"
        )
    if results.audit.keeps_leaks:
        test_set += ", with leaks between splits kept"
    names = " or ".join(dict.fromkeys(recipe.name for recipe in recipes)) + " (tuned)" * bool(results.study.tuning)
    epochs = format_values(recipe.epochs for recipe in recipes)
    sizes = format_values(recipe.image_size for recipe in recipes)
    teacher = f", distilled from {results.study.teacher_model}" if results.study.teacher_model else ""
    return f"{dataset}, {test_set}; recipe {names}, {epochs} epoch{'s' * (epochs != '1')}, {sizes} px{teacher}."


def format_caption_entry(name: str, width_inches: float, caption: str) -> str:
    """Return a figure's two lines in captions.txt."""
    return f"{escape_unprintable(name)} ({width_inches:.1f} in wide)\n{escape_unprintable(caption)}\n"


def append_legend(caption: str, frame: pd.DataFrame, variants: Iterable[VariantRecord | VariantResult]) -> str:
    """Return `caption`, with the dagger's legend if `frame` has a row for a reconstructed variant."""
    reconstructed_names = [variant.name for variant in variants if variant.reconstructed]
    return f"{caption} {RECONSTRUCTED_LEGEND}" if frame["model"].isin(reconstructed_names).any() else caption
