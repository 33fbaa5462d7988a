"""The table and the conclusion of `leafbench select`."""

from collections.abc import Sequence

from ...analysis.results import StudyResults
from ...analysis.selection import build_selection_frame, find_closest_index
from ...storage.selection import LatencyRecord, SelectionRecord
from ..captions import append_legend, format_values
from .common import MODEL, create_interval_column
from .rendering import Column, Table

EXPORT_COST_COLUMNS = [
    Column("Size (MB)", ("file_size_mb",), "{:.2f}"),
    Column("Latency (ms)", ("latency_ms",), "{:.2f}"),
    Column("p95 (ms)", ("latency_p95_ms",), "{:.2f}"),
]


def describe_latency_method(latencies: Sequence[LatencyRecord]) -> str:
    """Return the sentences on how `latencies`, which are from one machine, were measured."""
    if not latencies:
        return "No file was timed."
    hardware, pass_counts = latencies[0].setup.hardware, format_values(item.timed_passes for item in latencies)
    warning = " Other processes were using the CPU, so latencies may be too high."
    return (
        f"{hardware.name}, {hardware.format_threads()}; each file in a new process. "
        f"Latency is the mean at batch 1, over {pass_counts} forward passes after warmup. 1 MB is 1,000,000 bytes."
    ) + warning * any(item.under_load for item in latencies)


def describe_validation_set(record: SelectionRecord) -> str:
    image_count = max((item.export.images_checked for item in record.candidates if item.export), default=0)
    return f"{'SYNTHETIC data: ' * record.synthetic}{record.dataset}, {image_count:,} validation images"


def describe_selection(record: SelectionRecord) -> list[str]:
    """Return the sentences that name the selected candidate or, if nothing fits, the closest one."""
    frame, index = build_selection_frame(record), record.selected_index
    sentences = ["The models were trained on SYNTHETIC leaves."] if record.synthetic else []
    scope = _describe_budget(record)
    if index is not None:
        row = frame.iloc[index]
        sentences.append(
            f"Selected {row['title']} in {row['precision']}, with the highest validation accuracy {scope}: "
            f"{row['val_accuracy']:.1%} (95% CI {row['val_accuracy_low']:.1%} to {row['val_accuracy_high']:.1%}), "
            f"{row['latency_ms']:.2f} ms and {row['file_size_mb']:.2f} MB."
        )
    elif (index := find_closest_index(record)) is not None:
        row = frame.iloc[index]
        sentences.append(
            f"No model fits {scope}. The closest is {row['title']} in {row['precision']}: {row['reason']}. "
            "Raise the limit, or train a smaller model or a smaller --image-size."
        )
    else:
        row = frame.iloc[0]
        return [*sentences, f"No model has a verified export. For {row['title']}, {row['reason'].rstrip('.')}."]
    if frame["under_load"].any():
        sentences.append("Other processes were using the CPU during the timing. Rerun the command on an idle machine.")
    return sentences


def build_selection_table(record: SelectionRecord, results: StudyResults) -> Table:
    frame = build_selection_frame(record)
    frame["outcome"] = frame["reason"].fillna("selected")
    columns = [
        MODEL,
        Column("Precision", ("precision",)),
        Column("Val. accuracy (%)", ("val_accuracy",), "{:.1f}", 100),
        create_interval_column("val_accuracy"),
        Column("File (%)", ("file_val_accuracy",), "{:.1f}", 100),
        *EXPORT_COST_COLUMNS,
        Column("Outcome", ("outcome",)),
    ]
    exports = [candidate.export for candidate in record.candidates if candidate.export]
    caption = (
        f"{describe_validation_set(record)}. File is the accuracy of the "
        "exported best seed. Val. accuracy decides: it is the mean over seeds and folds, plus the change that the "
        "export caused. Its interval covers only the sampling of images, and the choice is not a significance test. "
        f"Runtime {record.setup.runtime} {record.setup.runtime_version.partition('-')[0]}. "
        + describe_latency_method([export.latency for export in exports if export.latency])
    )
    if record.synthetic:
        frame["synthetic"] = True
    return Table(
        "selection",
        f"The model to deploy {_describe_budget(record)}",
        append_legend(caption, frame, results.variants),
        frame,
        columns,
    )


def _describe_budget(record: SelectionRecord) -> str:
    limits = (record.max_latency_ms, "ms"), (record.max_size_mb, "MB")
    budget = " and ".join(f"{limit:.12g} {unit}" for limit, unit in limits if limit)
    return f"on {record.setup.runtime}" + (f" within {budget}" if budget else "")
