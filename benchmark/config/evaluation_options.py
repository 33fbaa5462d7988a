"""The options of `leafbench evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..errors import LeafbenchError
from ..utils.filesystem import PathLike
from .choices import check_dataset_name, check_device_type
from .layout_options import LayoutOptions
from .run_options import format_command


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions:
    """Each field except `sources` is named after its command-line flag."""

    sources: Sequence[PathLike]
    dataset: str
    data: Sequence[PathLike] = ()
    layout_options: LayoutOptions = field(default_factory=LayoutOptions)
    class_map: PathLike | None = None
    model: str | None = None
    device: str | None = None
    keep_leaks: bool = False
    healthy: Sequence[str] = ()
    photos: bool = True
    out: PathLike | None = None

    def __post_init__(self) -> None:
        if not self.sources:
            raise LeafbenchError("There is no source to evaluate. Specify a study, a run, an exported file or a CSV.")
        check_dataset_name(self.dataset)
        check_device_type(self.device)

    def format_command(self) -> str:
        return format_command("evaluate", self, self.layout_options)
