"""The table of image counts by class and split."""

import pandas as pd

from ...data.audit import Audit
from ..captions import format_dataset_name
from .rendering import Column, Table


def build_class_table(audit: Audit) -> Table:
    frame = pd.DataFrame(
        {
            "class": audit.classes,
            **{split: list(counts.values()) for split, counts in audit.counts.items()},
            "health": ["healthy" if name in audit.healthy else "diseased" for name in audit.classes],
        }
    )
    columns = [
        Column("Class", ("class",)),
        *(Column(split.title(), (split,), "{:.0f}") for split in audit.counts),
        Column("Health status", ("health",)),
    ]
    caption = f"{format_dataset_name(audit)}: the images that a run uses. {audit.credit}".strip()
    return Table("classes", "Classes", caption, frame, columns)
