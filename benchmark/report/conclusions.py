"""States a study's conclusions as sentences."""

from collections.abc import Iterable
from dataclasses import asdict
from statistics import median

from ..analysis.cost_comparison import is_faster
from ..analysis.protocol import Confounder, find_confounders, list_recipes
from ..analysis.recommendation import MAX_ACCURACY_LOSS, find_cheaper_alternative
from ..analysis.results import StudyResults, VariantResult
from ..analysis.tuning import VariantSearch, collect_tuned_settings, list_searches
from ..metrics.comparisons import Difference
from .captions import format_values
from .evaluation import describe_evaluation

# Accuracies that differ by less than this differ only by rounding error.
_TIE_TOLERANCE = 1e-12


def build_conclusions(results: StudyResults) -> list[str]:
    """Return the ranking by accuracy, what limits or confounds it, and each variant's failure."""
    sentences = []
    if results.audit.synthetic:
        sentences.append("These images are SYNTHETIC, so the scores only show that the suite works.")
    if results.ranked_variants:
        sentences += _describe_ranking(results)
    sentences += describe_evaluation(results)
    sentences += map(_describe_confounder, find_confounders(results))
    sentences += _describe_tuning(results)
    if improving := [variant for variant in results.finished_variants if variant.is_still_improving]:
        sentences.append(
            f"{_format_clause(improving, 'was', 'were')} still improving when training ended, so more epochs "
            "(--epochs) may change the result."
        )
    if results.differences_from_best:
        sentences += _describe_power(results)
    return sentences + [_describe_failure(variant) for variant in results.variants if variant.failure]


def describe_method(results: StudyResults) -> str:
    """Return what the models have in common, and how their checkpoints were selected."""
    if len(policies := {recipe.keep for recipe in list_recipes(results)}) > 1:
        last_epoch_variants = [
            item for item in results.finished_variants if any(run.settings.recipe.keep == "last" for run in item.runs)
        ]
        checkpoints = (
            f"{_format_clause(last_epoch_variants, 'was', 'were')} evaluated with the last epoch's weights. "
            "The other checkpoints were selected on validation images."
        )
    elif policies == {"last"}:
        checkpoints = "Each model was evaluated with its last epoch's weights."
    else:
        checkpoints = "Checkpoints were selected on validation images."
    return f"{_describe_shared_protocol(results)} {checkpoints} Temperatures were fitted on validation images."


def _describe_shared_protocol(results: StudyResults) -> str:
    if not all(variant.runs for variant in results.finished_variants):
        return "Every model had the same test images."
    fingerprints = {frozenset(run.data_fingerprint for run in item.runs) for item in results.finished_variants}
    data = "split" if len(fingerprints) < 2 else "test images"
    recipes, tuned_settings = [asdict(recipe) for recipe in list_recipes(results)], collect_tuned_settings(results)
    differing_settings = [key for key in recipes[0] if len({recipe[key] for recipe in recipes}) > 1]
    if not differing_settings:
        return f"Every model had the same {data} and recipe."
    if set(differing_settings) <= set(tuned_settings):
        return f"Every model had the same {data} and recipe, except for the tuned {_join_words(differing_settings)}."
    return f"Every model had the same {data}. The recipes differ in {_join_words(differing_settings)}."


def _describe_tuning(results: StudyResults) -> list[str]:
    if not (searches := list_searches(results)):
        return []
    tuned_variants = {search.variant for search in searches}
    untuned_variants = [variant for variant in results.finished_variants if variant not in tuned_variants]
    trial_counts = {len(search.result.trials) for search in searches}
    subject = f"Every variant except {_join_titles(untuned_variants)}" if untuned_variants else "Every variant"
    if results.evaluation:
        # The records of a single run, an exported file or a CSV do not say whether it was tuned.
        subject = f"Each of {_join_titles([item for item in results.variants if item in tuned_variants])}"
    equality = "the same number" if len(trial_counts) == 1 else "unequal numbers"
    sentences = [f"{subject} was tuned on validation images with {equality} of trials ({format_values(trial_counts)})."]
    for key in collect_tuned_settings(results):
        if values := [_format_edge_value(search, key) for search in searches if key in search.result.edge_settings]:
            sentences.append(
                f"The best {key} is at the edge of the values tried for {_join_words(values)}, so a better value may "
                "lie beyond it. Add trials (--tune), or move the range."
            )
    return sentences


def _format_edge_value(search: VariantSearch, key: str) -> str:
    return f"{search.title} ({search.best_settings[key]:.3g})"


def _describe_ranking(results: StudyResults) -> list[str]:
    best, differences = results.best_variant, results.differences_from_best
    accuracy, low, high = results.estimate_accuracy(best)
    score = f"{accuracy:.1%} on {len(results.labels):,} test images (95% confidence interval {low:.1%} to {high:.1%})"
    if not differences:
        return [f"{best.title} has an accuracy of {score}."]
    tied = [variant for variant, item in differences.items() if abs(item.interval.value) < _TIE_TOLERANCE]
    scope = " of the models that did not fail" * (len(results.ranked_variants) < len(results.finished_variants))
    sentences = [f"{_format_clause([best, *tied], 'is', 'are')} the most accurate{scope}: {score}."]
    if bounds := [
        f"{variant.title} is {_format_loss_bound(item)}"
        for variant, item in differences.items()
        if not item.is_significant
    ]:
        sentences.append(
            f"No significant difference from {best.title}, which does not imply equal accuracy: {_join_words(bounds)}."
        )
    if losses := [
        f"{variant.title} by {-100 * item.interval.high:.1f} to {-100 * item.interval.low:.1f} points"
        for variant, item in differences.items()
        if item.is_significant
    ]:
        sentences.append(f"Significantly less accurate than {best.title}: {_join_words(losses)}.")
    return sentences + _describe_alternative(results)


def _describe_alternative(results: StudyResults) -> list[str]:
    best, alternative = results.best_variant, find_cheaper_alternative(results)
    if not best.costs:
        return []
    if not alternative or not (costs := alternative.costs):
        return [f"No cheaper model is shown to be within {100 * MAX_ACCURACY_LOSS:.0f} points of {best.title}."]
    savings = [
        f"{costs.params / 1e6:.3g} against {best.costs.params / 1e6:.3g} M parameters",
        f"{costs.macs / 1e9:.3g} against {best.costs.macs / 1e9:.3g} G MACs",
    ]
    if is_faster(costs, best.costs):
        savings.append(f"{costs.latency_ms:.1f} against {best.costs.latency_ms:.1f} ms per image on this hardware")
    bound = _format_loss_bound(results.differences_from_best[alternative])
    return [f"{alternative.title} is cheaper than {best.title} and {bound}: {_join_words(savings)}."]


def _describe_confounder(confounder: Confounder) -> str:
    *groups, (common_value, common_variants) = sorted(
        confounder.variants_by_value.items(), key=lambda item: len(item[1])
    )
    clauses = [f"{value} for {_join_titles(variants)}" for value, variants in groups]
    clauses.append(f"{common_value} for {'the others' if len(common_variants) > 2 else _join_titles(common_variants)}")
    return f"The comparison is confounded by {confounder.factor}: {'; '.join(clauses)}."


def _describe_power(results: StudyResults) -> list[str]:
    effect = median(difference.detectable_effect for difference in results.differences_from_best.values())
    sentences = [f"The minimum detectable effect at 80% power is about {effect * 100:.1f} percentage points."]
    if not (results.study.settings.folds or results.evaluation or results.laboratory_images):
        sentences[0] += " Cross-validation (--folds) tests every image, which reduces it."
    if any(len(variant.seeds) == 1 for variant in results.ranked_variants):
        sentences.append(
            "With one seed, this compares the trained networks. To compare architectures, use --seeds 3 or more."
        )
    return sentences


def _describe_failure(variant: VariantResult) -> str:
    sentence = f"{variant.title} failed: {str(variant.failure).rstrip('.')}."
    return sentence + " It is not ranked, because its scores cover only the seeds that finished." * bool(variant.seeds)


def _format_loss_bound(difference: Difference) -> str:
    return f"at most {-100 * difference.interval.low:.1f} points worse"


def _format_clause(variants: list[VariantResult], singular_verb: str, plural_verb: str) -> str:
    """Return the variants' titles and the verb that agrees with them, such as "A, B and C are"."""
    return f"{_join_titles(variants)} {plural_verb if len(variants) > 1 else singular_verb}"


def _join_titles(variants: list[VariantResult]) -> str:
    return _join_words(variant.title for variant in variants)


def _join_words(words: Iterable[str]) -> str:
    *others, last = words
    separator = "; " if any(", " in word for word in others) else ", "
    return f"{separator.join(others)} and {last}" if others else last
