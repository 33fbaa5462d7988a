"""The schemas of stored JSON records. Field names, or their aliases, are the file format."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ..config.recipe import Recipe
from ..config.study import Contrast, SearchSpace
from ..data.audit import Audit

PREPROCESSING_DESCRIPTION = (
    "Apply the EXIF orientation, composite on white, convert to sRGB, resize to image_size x image_size (bilinear, "
    "antialiased) and divide by 255. Input: float32, N x 3 x H x W. Probabilities: softmax(logits / temperature)."
)

TrialState = Literal["complete", "pruned", "diverged"]
# The value of each axis that varies in a study.
Factors = dict[str, int | float | str]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True, ser_json_inf_nan="constants")


class HardwareInfo(Record):
    device: str
    name: str
    # The instruction set and cache sizes, which distinguish virtual machines that report one processor name.
    cpu_kind: str | None
    threads: int
    memory_gb: int
    system: str

    def format_threads(self) -> str:
        return f"{self.threads} thread{'s' * (self.threads != 1)}"


class RunSettings(Record):
    """Everything that determines a run's result. Runs with equal settings are interchangeable."""

    model: str
    model_arguments: dict[str, Any]
    # See `ModelSpec` and `TRAINING_REVISION` for the next four fields.
    code_digest: str
    build_digest: str | None
    model_revision: int
    training_revision: int
    pretrained: bool
    cutmix: bool
    augment: bool
    seed: int
    fold: int | None
    data_fingerprint: str
    # The teacher's `RunRecord.weights_id`.
    teacher: str | None
    recipe: Recipe

    @property
    def initialization(self) -> Literal["custom", "pretrained", "random"]:
        """Format version 1 did not record whether a custom model's code loaded weights."""
        if self.code_digest and self.build_digest is None:
            return "custom"
        return "pretrained" if self.pretrained else "random"


class StartedRecord(Record):
    """started.json: the settings of an unfinished run and of its checkpoint."""

    settings: RunSettings


class FailureRecord(Record):
    """failure.json: the reason for the latest failure of an unfinished run."""

    reason: str


class EpochMetrics(Record):
    epoch: int
    train_loss: float
    train_seconds: float
    val_loss: float
    val_accuracy: float
    val_macro_f1: float


class TrialRecord(Record):
    """trial.json: a tuning trial that has ended."""

    settings: RunSettings
    state: TrialState
    history: list[EpochMetrics]
    # The epoch whose weights a run would keep, or the last epoch of a pruned trial.
    kept_epoch: int | None

    @property
    def val_accuracy(self) -> float | None:
        return None if self.kept_epoch is None else self.history[self.kept_epoch - 1].val_accuracy

    @property
    def score(self) -> float:
        """The validation accuracy, with ties broken by the loss. A diverged trial scores lowest."""
        if self.kept_epoch is None:
            return -1.0
        metrics = self.history[self.kept_epoch - 1]
        return metrics.val_accuracy - 1e-6 * min(metrics.val_loss, 10)


class TrainingSummary(Record):
    seconds: float
    images_per_s: float
    shared_device: bool
    job_count: int = 1
    changed_hardware: bool
    precision: str
    micro_batch: int
    gradient_accumulation: bool
    image_sizes: list[int]
    kept_epoch: int
    switched_to_sgd: bool
    auxiliary_loss: bool


class ScoreSummary(Record):
    """The metrics of the test split, for readers of run.json. The report recomputes them from the logits."""

    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    precision: list[float]
    recall: list[float]
    f1: list[float]
    support: list[int]
    accuracy_low: float
    accuracy_high: float
    confusion: list[list[int]]


class ModelMetadata(Record):
    """What a consumer needs to interpret a model's logits. Exported files embed it."""

    model: str
    classes: list[str]
    healthy: list[str]
    image_size: int
    temperature: float
    synthetic: bool
    preprocessing: str = PREPROCESSING_DESCRIPTION
    # These identify the run and its split, for `leafbench evaluate`. None in earlier exports.
    weights_id: str | None = None
    data_fingerprint: str | None = None
    # Images with a higher score are flagged. None if the model has no detector.
    out_of_distribution_threshold: float | None = None


class RunRecord(Record):
    """run.json. It is written last, so its presence marks a finished run."""

    model: str
    dataset: str
    synthetic: bool
    settings: RunSettings
    classes: list[str]
    healthy: list[str]
    data_fingerprint: str
    temperature: float
    # None if the run has no detector.
    out_of_distribution_threshold: float | None
    training: TrainingSummary
    history: list[EpochMetrics]
    metrics: ScoreSummary | None
    hardware: HardwareInfo
    versions: dict[str, str]
    finished: str
    # The SHA-256 digest of each file of the run.
    files: dict[str, str]

    @property
    def weights_id(self) -> str:
        return f"{self.model} {self.files['model.safetensors'][:16]}"

    @property
    def metadata(self) -> ModelMetadata:
        return ModelMetadata(
            model=self.model,
            classes=self.classes,
            healthy=self.healthy,
            image_size=self.settings.recipe.image_size,
            temperature=self.temperature,
            synthetic=self.synthetic,
            weights_id=self.weights_id,
            data_fingerprint=self.data_fingerprint,
            out_of_distribution_threshold=self.out_of_distribution_threshold,
        )


class CostSetup(Record):
    """The conditions that must be equal for two models' costs to be comparable."""

    num_classes: int
    image_size: int
    hardware: HardwareInfo
    versions: dict[str, str]


class Costs(Record):
    params: int
    size_mb: float
    macs: int
    flops: int
    fft_macs: int
    macs_thop: int | None = None
    macs_fvcore: int | None = None
    uncounted_operators: list[str] = []
    precision: str | None = None
    latency_ms: float
    latency_median_ms: float
    latency_p95_ms: float
    latency_no_fft_ms: float | None = None
    timed_passes: int = 200
    cpu_utilization: float | None = None
    fps: float
    peak_memory_mb: float | None = None
    throughput_images_per_s: float
    throughput_batch: int


class CostRecord(Record):
    model: str
    code_digest: str
    build_digest: str | None = None
    model_revision: int = 1
    runtime: str
    setup: CostSetup
    costs: Costs


class VariantRecord(Record):
    """One row of a study's or a profile's tables."""

    name: str
    title: str
    reconstructed: bool
    # Maps each run name to the name of its cost record. An ensemble has one item per member.
    runs: dict[str, str]
    field_fraction: float | None = Field(
        default=None, validation_alias="field_share", serialization_alias="field_share"
    )
    # The title without the values of the axes.
    base_title: str | None = None
    factors: Factors = {}
    # None stands for the size in the study's `cost_setup`.
    image_size: int | None = None
    train_image_count: int | None = None


class SearchSettings(Record):
    trial_count: int
    space: SearchSpace


class TuningTrial(Record):
    settings: dict[str, Any]
    state: TrialState
    val_accuracy: float | None


class TuningResult(Record):
    run_name: str
    fold: int | None
    trials: list[TuningTrial]
    best_index: int
    # The numeric settings whose best value is the lowest or highest one tried.
    edge_settings: list[str]


class StudySettings(Record):
    """The settings that all runs of an output directory share."""

    study: str
    data_fingerprint: str
    # The `weights_id` of each fold's teacher, joined by commas.
    teacher: str | None
    recipe: Recipe
    pretrained: bool
    folds: int | None
    search: SearchSettings | None = None


class Embedding(Record):
    points: list[list[float]]
    labels: list[int]


class StudyRecord(Record):
    """study.json."""

    settings: StudySettings
    command: str
    variants: list[VariantRecord] = Field(validation_alias="entries", serialization_alias="entries")
    contrasts: list[Contrast]
    quoted_models: list[str]
    teacher_model: str | None
    tuning: list[TuningResult]
    # Failure reasons by model or run name, other than those in the runs' own failure.json.
    failures: dict[str, str]
    cost_setup: CostSetup
    audit: Audit
    # Replaces the groups stored with each run, which can change without changing the split.
    test_group_ids: list[int] | None
    pixel_embedding: Embedding


class ProfileRecord(Record):
    """profile.json."""

    variants: list[VariantRecord] = Field(validation_alias="entries", serialization_alias="entries")
    cost_setup: CostSetup
    # Failure reasons by runtime, then by model name.
    failures: dict[str, dict[str, str]]
