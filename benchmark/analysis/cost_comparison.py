"""Decides which differences in cost exceed the measurement noise."""

from collections.abc import Sequence

from ..storage.schemas import Costs

# A count of parameters or MACs is clearly lower below this fraction of the other model's count.
_MAX_COUNT_RATIO = 0.9


def is_faster(first: Costs, second: Costs, *, same_runtime: bool = True) -> bool:
    """Return whether `first` has a lower latency than `second` by more than noise explains.

    The load on a machine can double the latency between two processes without widening either one's spread. In one
    runtime, `first` must therefore also have clearly fewer parameters or MACs.
    """
    return _has_lower_latency(first, second) and (not same_runtime or any(_compare_counts(first, second)))


def is_cheaper(first: Costs, second: Costs) -> bool:
    """Return whether `first` is faster, or has clearly fewer parameters and MACs without being measurably slower."""
    return is_faster(first, second) or (all(_compare_counts(first, second)) and not _has_lower_latency(second, first))


def has_clear_fastest(measurements: Sequence[tuple[str, Costs]]) -> bool:
    """Return whether one of `measurements`, which are pairs of runtime and costs, is faster than all the others."""
    if not measurements:
        return False
    (fastest_runtime, fastest), *others = sorted(measurements, key=lambda item: item[1].latency_ms)
    return all(is_faster(fastest, costs, same_runtime=runtime == fastest_runtime) for runtime, costs in others)


def _has_lower_latency(first: Costs, second: Costs) -> bool:
    """Return whether the means and the medians both differ by more than the sum of the spreads (p95 minus median)."""
    spread = sum(costs.latency_p95_ms - costs.latency_median_ms for costs in (first, second))
    return min(second.latency_ms - first.latency_ms, second.latency_median_ms - first.latency_median_ms) > spread


def _compare_counts(first: Costs, second: Costs) -> tuple[bool, bool]:
    """Return whether `first` has clearly fewer parameters, and whether it has clearly fewer MACs."""
    return first.params < _MAX_COUNT_RATIO * second.params, first.macs < _MAX_COUNT_RATIO * second.macs
