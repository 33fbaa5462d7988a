"""The `test_dataset` of a study file, on which `leafbench run` evaluates the models after training."""

from ...analysis.results import StudyResults
from ...config.evaluation_options import EvaluationOptions
from ...data.class_matching import match_model_classes
from ...data.sources.registry import SOURCES, parse_local_paths, resolve_source
from ...errors import LeafbenchError
from ...storage.run_store import RunStore
from ..plan import Plan
from .evaluation import Evaluation
from .selection import check_classes_match
from .sources import read_sources
from .target import Target, load_target


def load_study_target(plan: Plan) -> Target | None:
    """Return the study's test data set, or None if it has none. Reject one that the models could not be scored on."""
    if plan.study.test_dataset is None:
        return None
    source, training_name = resolve_source(plan.study.test_dataset), plan.audit.dataset
    local_path = parse_local_paths(plan.options.data, training_name, {training_name, *SOURCES}).get(source.name)
    target = load_target(source, local_path, plan.recipe.image_size)
    if set(target.dataset.digests) == set(plan.dataset.digests):
        raise LeafbenchError(
            f"{plan.study.name} tests on {source.name}, so --dataset, the training data, must be another data set."
        )
    classes = plan.dataset.classes
    check_classes_match(training_name, classes, target, match_model_classes(classes, target.dataset.classes, {}))
    return target


def evaluate_study(plan: Plan, store: RunStore, target: Target) -> StudyResults:
    """Score the study in `store`, which the caller has locked, and write the report there."""
    options = EvaluationOptions(
        sources=[store.directory], dataset=target.audit.dataset, device=str(plan.device), photos=plan.options.photos
    )
    evaluation = Evaluation(read_sources([store.directory]), target, options, [])
    return evaluation.write_results(store, plan.study.name, plan.options.format_command())
