"""The options of `leafbench run`."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ..errors import LeafbenchError
from ..utils.filesystem import PathLike
from .layout_options import LayoutOptions

MAX_SEEDS = MAX_FOLDS = MAX_TRIALS = MAX_JOBS = 100

# A built-in name, a TOML file, or the contents of such a file.
RecipeSource = PathLike | Mapping[str, Any]


def check_range(option: str, value: int, minimum: int, maximum: int) -> None:
    if not isinstance(value, int) or not minimum <= value <= maximum:
        raise LeafbenchError(f"{option} is {value!r}. It must be an integer from {minimum} to {maximum}.")


def parse_name_list(value: str | Sequence[str]) -> list[str]:
    """Return the unique names in `"a, b"` or `["a", "b"]`."""
    names = [name.strip() for name in (value.split(",") if isinstance(value, str) else value)]
    return list(dict.fromkeys(filter(None, names)))


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Each field but `layout_options` is named after its command-line flag."""

    dataset: str = "demo"
    data: Sequence[PathLike] = ()
    layout_options: LayoutOptions = field(default_factory=LayoutOptions)
    study: PathLike = "comparison"
    models: Sequence[str] = ()
    recipe: RecipeSource | None = None
    set: Mapping[str, Any] = field(default_factory=dict)
    tune: int | None = None
    teacher: PathLike | None = None
    seeds: int = 1
    folds: int | None = None
    epochs: int | None = None
    image_size: int | None = None
    batch_size: int | None = None
    device: str | None = None
    pretrained: bool = True
    keep_leaks: bool = False
    healthy: Sequence[str] = ()
    photos: bool = True
    tensorboard: bool = False
    jobs: int | None = None
    cluster: str | None = None
    out: PathLike | None = None

    def __post_init__(self) -> None:
        check_range("--seeds", self.seeds, 1, MAX_SEEDS)
        if self.folds is not None:
            check_range("--folds", self.folds, 2, MAX_FOLDS)
        if self.tune is not None:
            check_range("--tune", self.tune, 2, MAX_TRIALS)
        if self.jobs is not None:
            check_range("--jobs", self.jobs, 1, MAX_JOBS)
            if self.cluster:
                raise LeafbenchError("--jobs shares one device and --cluster distributes the runs. Pass only one.")

    def format_command(self) -> str:
        return format_command("run", self, self.layout_options)


def format_command(command: str, *option_groups: Any) -> str:
    """Return the command line for the dataclasses `option_groups`, without directories or network addresses."""
    arguments = ["leafbench", command]
    for option, value in ((item, getattr(owner, item.name)) for owner in option_groups for item in fields(owner)):
        flag = option.name.replace("_", "-")
        if value == option.default or value in ([], {}) or option.name in ("out", "cluster", "layout_options"):
            continue
        if isinstance(value, bool):
            arguments.append(f"--{flag}" if value else f"--no-{flag}")
        elif option.name == "sources":
            arguments += map(_strip_directories, value)
        elif option.name == "recipe" and isinstance(value, Mapping):
            arguments += ["--recipe", value["base"]] if "base" in value else []
            arguments += [part for key, item in value.items() if key != "base" for part in ("--set", f"{key}={item}")]
        elif option.name == "set":
            arguments += [part for key, item in value.items() for part in ("--set", f"{key}={item}")]
        elif option.name == "columns":
            arguments += ["--columns", ",".join(f"{role}={header}" for role, header in value.items())]
        elif option.name == "labels" and not re.match(r"[/\\~]|\.\.|\w:", str(value)):
            # A relative path may need its directories to identify the file in the data set.
            arguments += ["--labels", str(value)]
        elif option.name == "models":
            arguments += ["--models", ",".join(map(_strip_directories, value))]
        else:
            for item in value if isinstance(value, list | tuple) else [value]:
                arguments += [f"--{flag}", item if option.name == "healthy" else _strip_directories(item)]
    return shlex.join(arguments)


def _strip_directories(value: object) -> str:
    return re.sub(r"^([\w-]+=)?.*[/\\](?=.)", r"\1", str(value).rstrip("/\\"))
