"""Tables of inference costs."""

import pandas as pd

from ...analysis.costs import COST_COLUMNS
from ...storage.schemas import Costs, CostSetup, VariantRecord
from ..captions import append_legend, format_values
from .common import FAILURE, IMAGE_SIZE, LATENCY, MACS, MODEL, PARAMS, THOP_MACS, unmark_noisy_timings
from .published import build_published_costs_table
from .rendering import Column, Table


def build_cost_tables(
    summary: pd.DataFrame, setup: CostSetup, variants: list[VariantRecord], costs: list[Costs | None]
) -> list[Table]:
    """Return the cost tables of a study's or a profile's `summary`. `costs` has the measurements of its rows."""
    optional_keys = [key for key in ("runtime", "failure") if key in summary]
    frame = summary[["model", "title", *optional_keys, *COST_COLUMNS, "cost_precision"]]
    sizes = {variant.name: variant.image_size or setup.image_size for variant in variants}
    if len(set(sizes.values())) > 1:
        frame = frame.assign(image_size=frame["model"].map(sizes))
    # Operation counts do not depend on the runtime.
    counts = frame.dropna(subset="params").drop_duplicates("model")
    published_table = build_published_costs_table(counts, _describe_input(setup, variants))
    return [
        _build_efficiency_table(frame, setup, variants, costs),
        _build_operations_table(counts, setup, variants),
        *([published_table] if len(published_table.frame) else []),
    ]


def _describe_input(setup: CostSetup, variants: list[VariantRecord]) -> str:
    sizes = format_values(variant.image_size or setup.image_size for variant in variants)
    return f"{sizes} px input, {setup.num_classes} classes"


def _build_efficiency_table(
    frame: pd.DataFrame, setup: CostSetup, variants: list[VariantRecord], costs: list[Costs | None]
) -> Table:
    hardware, has_runtimes = setup.hardware, "runtime" in frame
    batch_sizes = " or ".join(map(str, sorted({item.throughput_batch for item in costs if item})))
    throughput_method = f"; throughput is at batch {batch_sizes}" if batch_sizes else ""
    pass_counts = sorted({item.timed_passes for item in costs if item})
    pass_range = " to ".join(map(str, dict.fromkeys(pass_counts[:1] + pass_counts[-1:])))
    latency_method = "Latency is at batch 1" + f", over {pass_range} forward passes after warmup" * bool(pass_counts)
    caption = (
        f"{hardware.name} ({hardware.device}), {hardware.format_threads()}, {'' if has_runtimes else 'eager fp32, '}"
        f"{_describe_input(setup, variants)}; each model in a new process. {latency_method}{throughput_method}. "
        "Memory is the peak tensor allocation at batch 1."
    )
    columns = [
        MODEL,
        IMAGE_SIZE,
        *([Column("Runtime", ("runtime",)), Column("Precision", ("cost_precision",))] if has_runtimes else []),
        PARAMS,
        MACS,
        LATENCY,
        Column("Median (ms)", ("latency_median_ms",), "{:.1f}", best="min"),
        Column("p95 (ms)", ("latency_p95_ms",), "{:.1f}", best="min"),
        Column("No FFT (ms)", ("latency_no_fft_ms",), "{:.1f}"),
        Column("FPS", ("fps",), "{:.1f}", best="max"),
        Column("Throughput (img/s)", ("throughput_images_per_s",), "{:.1f}", best="max"),
        Column("Memory (MiB)", ("peak_memory_mb",), "{:.0f}", best="min"),
        FAILURE,
    ]
    runtimes = frame["runtime"].tolist() if has_runtimes else ["eager"] * len(costs)
    columns = unmark_noisy_timings(columns, list(zip(runtimes, costs, strict=True)))
    return Table("efficiency", "Efficiency", append_legend(caption, frame, variants), frame, columns)


def _build_operations_table(frame: pd.DataFrame, setup: CostSetup, variants: list[VariantRecord]) -> Table:
    caption = (
        f"One image, {_describe_input(setup, variants)}. MACs cover convolutions, matrix products and attention; "
        "FLOPs are twice that. THOP and fvcore add normalization layers."
    )
    if has_fft := frame["fft_macs"].any():
        caption += " None of the three counts FFTs."
    columns = [
        MODEL,
        IMAGE_SIZE,
        PARAMS,
        Column("Size (MiB)", ("size_mb",), "{:.1f}", best="min"),
        MACS,
        THOP_MACS,
        Column("fvcore (G)", ("macs_fvcore",), "{:.3f}", 1e-9, "min"),
        *([Column("FFT (M MACs)", ("fft_macs",), "{:.1f}", 1e-6)] if has_fft else []),
        Column("FLOPs (G)", ("flops",), "{:.3f}", 1e-9, "min"),
    ]
    return Table("operations", "Size and operations", append_legend(caption, frame, variants), frame, columns)
