from dataclasses import replace

import pytest

from leafbench.analysis.summary import build_summary
from leafbench.report.captions import format_study_caption
from leafbench.report.conclusions import describe_method
from leafbench.report.tables.study import build_study_tables


def update_runs(variant, **fields):
    seeds = [replace(seed, runs=[run.model_copy(update=fields) for run in seed.runs]) for seed in variant.seeds]
    return replace(variant, seeds=seeds)


def test_captions_state_each_variants_recipe(results):
    first, second = results.variants
    settings = second.runs[0].settings
    base, recipe = settings.recipe, replace(settings.recipe, name="long", epochs=90, image_size=96)
    second = update_runs(second, settings=settings.model_copy(update={"recipe": recipe}))
    records = [first.record, second.record.model_copy(update={"image_size": 96})]
    results = replace(results, variants=[first, second], study=results.study.model_copy(update={"variants": records}))
    expected = f"recipe {base.name} or long, {base.epochs} or 90 epochs, {base.image_size} or 96 px."
    assert format_study_caption(results).endswith(expected)
    assert "The recipes differ in name, image_size and epochs." in describe_method(results)
    tables = {table.name: table for table in build_study_tables(results, build_summary(results))}
    assert tables["training"].frame["epochs"].tolist() == [base.epochs, 90]
    for name in ("efficiency", "operations"):
        assert f"{base.image_size} or 96 px input" in tables[name].caption
        assert tables[name].frame["image_size"].tolist() == [base.image_size, 96]


def test_method_claims_same_split_only_for_equal_training_images(results):
    first, second = results.variants
    assert "same split" in describe_method(results)
    subset_results = replace(results, variants=[first, update_runs(second, data_fingerprint="subset")])
    assert "same test images and recipe." in describe_method(subset_results)


@pytest.mark.parametrize(
    ("leaks", "removed", "expected"), [([], [], False), ([["a", "b"]], ["a"], False), ([["a", "b"]], [], True)]
)
def test_caption_names_kept_leaks(results, leaks, removed, expected):
    study = results.study.model_copy(update={"audit": replace(results.audit, leaks=leaks, removed=removed)})
    assert ("leaks between splits kept" in format_study_caption(replace(results, study=study))) == expected
