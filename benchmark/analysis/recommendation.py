"""Selects a cheaper alternative to the most accurate variant."""

from .cost_comparison import is_cheaper
from .results import StudyResults, VariantResult

# The largest acceptable confidence bound on the loss of accuracy.
MAX_ACCURACY_LOSS = 0.02


def find_cheaper_alternative(results: StudyResults) -> VariantResult | None:
    """Return the variant with the fewest MACs among those that are cheaper than the best and lose little accuracy."""
    best_costs = results.best_variant.costs
    macs_by_variant = {
        variant: variant.costs.macs
        for variant, difference in results.differences_from_best.items()
        if -difference.interval.low <= MAX_ACCURACY_LOSS
        and best_costs
        and variant.costs
        and is_cheaper(variant.costs, best_costs)
    }
    return min(macs_by_variant, key=macs_by_variant.__getitem__, default=None)
