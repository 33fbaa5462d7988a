"""The text that distinguishes an evaluation's report from a study's."""

from ..analysis.results import StudyResults

# These figures show training images.
TRAINING_FIGURE_NAMES = ("samples", "augmentation", "spectra")
EVALUATION_METHOD = (
    "Every source was scored on the same images. No model was trained, selected or calibrated on them by this "
    "evaluation. A prediction of a class without a counterpart is an error."
)


def describe_evaluation(results: StudyResults) -> list[str]:
    """Return the best model's in-domain accuracy and what was scored, or nothing for a study."""
    if not results.evaluation:
        return []
    best, sentences = results.best_variant, []
    if scores := best.in_domain:
        accuracy, low, high = scores.accuracy
        sentences.append(
            f"In domain, {best.title} has an accuracy of {accuracy:.1%} on {scores.image_count:,} test images of "
            f"{scores.dataset} (95% confidence interval {low:.1%} to {high:.1%})."
        )
    return sentences + results.evaluation.findings
