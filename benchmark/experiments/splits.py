"""Prepares the data sets of a study: one for each image size, mix and fold."""

from typing import NamedTuple

from ..config.run_options import RunOptions
from ..config.study import StudySpec
from ..data.audit import Audit
from ..data.dataset import Dataset
from ..data.domain_mix import mix_domains
from ..data.preparation import prepare_dataset
from ..data.sources.registry import SOURCES, Source, parse_local_paths
from ..errors import LeafbenchError


class SplitKey(NamedTuple):
    field_fraction: float | None
    fold: int | None


class PreparedSplits(NamedTuple):
    datasets: dict[SplitKey, Dataset]
    audit: Audit


def prepare_splits(options: RunOptions, study: StudySpec, source: Source, image_size: int) -> PreparedSplits:
    """Return the splits decoded at `image_size`. Image indices and splits are the same at every size."""
    laboratory_source = SOURCES["plantvillage"]
    used_sources = {source.name, laboratory_source.name} if study.field_fractions else {source.name}
    used_sources.update(filter(None, [study.test_dataset]))
    local_paths = parse_local_paths(options.data, source.name, used_sources)
    if study.field_fractions and (options.folds or source.synthetic or source.name.startswith(laboratory_source.name)):
        raise LeafbenchError(f"{study.name} needs field images, such as --dataset plantdoc, and takes no --folds.")
    if study.field_fractions and options.teacher:
        raise LeafbenchError(f"{study.name} takes no --teacher, because each of its mixes has another training set.")
    if options.folds and options.keep_leaks:
        raise LeafbenchError("--folds creates new splits that keep duplicates together, so it takes no --keep-leaks.")
    prepared = prepare_dataset(
        source, local_paths.get(source.name), image_size, keep_leaks=options.keep_leaks, healthy=options.healthy
    )
    if study.field_fractions:
        laboratory = prepare_dataset(laboratory_source, local_paths.get(laboratory_source.name), image_size)
        mixes, audit = mix_domains(prepared, laboratory, study.field_fractions)
        return PreparedSplits({SplitKey(fraction, None): dataset for fraction, dataset in mixes.items()}, audit)
    if options.folds:
        folds, audit = prepared.split_into_folds(options.folds)
        return PreparedSplits({SplitKey(None, fold): dataset for fold, dataset in enumerate(folds)}, audit)
    return PreparedSplits({SplitKey(None, None): prepared.dataset}, prepared.audit)
