"""Loads cost records into table rows."""

from typing import Any

import pandas as pd

from ..storage.run_store import RunStore
from ..storage.schemas import Costs, CostSetup, ProfileRecord, VariantRecord

COUNT_COLUMNS = ("params", "macs", "macs_thop", "macs_fvcore", "fft_macs", "flops")
COST_COLUMNS = (
    *COUNT_COLUMNS,
    *("size_mb", "latency_ms", "latency_median_ms", "latency_p95_ms", "latency_no_fft_ms"),
    *("fps", "throughput_images_per_s", "peak_memory_mb"),
)
_RATE_COLUMNS = ("fps", "throughput_images_per_s")

Row = dict[str, Any]


def load_variant_costs(store: RunStore, variant: VariantRecord, setup: CostSetup, runtime: str) -> Costs | None:
    """Return the costs measured under `setup`, or None. An ensemble costs the sum of its members."""
    setup = setup.model_copy(update={"image_size": variant.image_size or setup.image_size})
    records = [store.read_costs(model, runtime) for model in variant.runs.values()]
    members = [record.costs for record in records if record and record.setup == setup]
    if len(members) < len(records):
        return None
    if len(members) == 1:
        return members[0]
    totals: Row = {"throughput_batch": members[0].throughput_batch}
    totals["timed_passes"] = min(member.timed_passes for member in members)
    for column in COST_COLUMNS:
        values = [getattr(member, column) for member in members]
        if None not in values:
            totals[column] = 1 / sum(1 / value for value in values) if column in _RATE_COLUMNS else sum(values)
    return Costs.model_validate(totals)


def build_cost_row(costs: Costs | None) -> Row:
    row = {column: costs and getattr(costs, column) for column in COST_COLUMNS}
    return row | {"cost_precision": costs and costs.precision}


def build_cost_frame(rows: list[Row], leading_columns: list[str]) -> pd.DataFrame:
    """Return `rows` as a frame that has every cost column after `leading_columns`, with integer counts."""
    frame = pd.DataFrame(rows)
    columns = list(dict.fromkeys([*leading_columns, *COST_COLUMNS, *frame]))
    return frame.reindex(columns=columns).astype(dict.fromkeys(COUNT_COLUMNS, "Int64"))


def build_profile_summary(store: RunStore, profile: ProfileRecord) -> pd.DataFrame:
    """Return a profile's summary.csv: one row per variant and runtime."""
    rows = [
        {
            "model": variant.name,
            "title": variant.title + "†" * variant.reconstructed,
            "runtime": runtime,
            **build_cost_row(load_variant_costs(store, variant, profile.cost_setup, runtime)),
            "failure": next(filter(None, map(failures.get, variant.runs.values())), None),
        }
        for variant in profile.variants
        for runtime, failures in profile.failures.items()
    ]
    return build_cost_frame(rows, ["model"])
