"""Writes the summary and the table of a profile of exported files."""

import pandas as pd

from ..storage.run_store import RunStore
from ..storage.selection import BYTES_PER_MB, SelectionStore
from ..utils.csv import format_csv
from ..utils.filesystem import write_text
from .tables.common import IMAGE_SIZE
from .tables.rendering import Column, Table
from .tables.selection import EXPORT_COST_COLUMNS, describe_latency_method


def build_export_profile_report(store: RunStore) -> pd.DataFrame:
    files = SelectionStore(store).read_export_profile().profiled_files
    summary = pd.DataFrame(
        {
            "file": file.name,
            "model": file.model,
            "runtime": file.latency.setup.runtime,
            "image_size": file.image_size,
            "file_size_mb": file.size_bytes / BYTES_PER_MB,
            **file.latency.model_dump(exclude={"setup"}),
            "fps": 1000 / file.latency.latency_ms,
        }
        for file in files
    )
    columns = [Column(key.capitalize(), (key,)) for key in ("file", "model", "runtime")]
    columns += [IMAGE_SIZE, *EXPORT_COST_COLUMNS, Column("FPS", ("fps",), "{:.1f}")]
    caption = describe_latency_method([file.latency for file in files])
    table = Table("efficiency", "Efficiency of exported files", caption, summary, columns)
    write_text(store.summary_path, format_csv(summary))
    table.write(store.tables_directory)
    summary.attrs = {"folder": store.directory, "overview": table.to_text()}
    return summary
