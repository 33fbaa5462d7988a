from dataclasses import replace

import pytest

from leafbench.analysis.summary import build_summary
from leafbench.config.study import Contrast
from leafbench.report.captions import RECONSTRUCTED_LEGEND
from leafbench.report.tables.accuracy import build_calibration_table
from leafbench.report.tables.costs import build_cost_tables
from leafbench.report.tables.study import build_study_tables


def build_tables(results):
    return {table.name: table for table in build_study_tables(results, build_summary(results))}


def update_study(results, **fields):
    return replace(results, study=results.study.model_copy(update=fields))


def test_contrast_table_uses_recorded_contrasts(results):
    baseline, treatment = results.variants
    # The treatment is always correct, and the baseline never is.
    variants = [
        replace(variant, seeds=[replace(variant.seeds[0], predictions=(results.labels + offset) % 3)])
        for variant, offset in ((baseline, 1), (treatment, 0))
    ]
    contrasts = [Contrast(name="width", treatment=treatment.name, baseline=baseline.name)]
    frame = build_tables(update_study(replace(results, variants=variants), contrasts=contrasts))["gains"].frame
    assert frame[["part", "added_to", "gain"]].to_numpy().tolist() == [["width", baseline.title, 1]]


@pytest.mark.parametrize("is_builtin", [True, False])
def test_published_table_lists_quoted_models_only_for_builtin_dataset(results, is_builtin):
    audit = replace(results.audit, dataset="plantvillage", is_builtin=is_builtin)
    tables = build_tables(update_study(results, audit=audit, quoted_models=["customised CNN"]))
    assert ("papers" in tables) == is_builtin
    if is_builtin:
        assert tables["papers"].frame["quoted_accuracy"].tolist() == [0.996]


@pytest.mark.parametrize(("title", "reconstructed"), [("Net", True), ("Net†", False)])
def test_legend_depends_on_flag_and_not_on_title(results, title, reconstructed):
    variant = replace(results.variants[0], title=title, reconstructed=reconstructed)
    caption = build_tables(replace(results, variants=[variant]))["overview"].caption
    assert (RECONSTRUCTED_LEGEND in caption) == reconstructed


def test_efficiency_caption_states_measurement_method(results):
    variants = [
        replace(variant, costs=variant.costs.model_copy(update={"throughput_batch": 5})) for variant in results.variants
    ]
    caption = build_tables(replace(results, variants=variants))["efficiency"].caption
    assert "throughput is at batch 5." in caption
    assert "over 200 forward passes after warmup" in caption


@pytest.mark.parametrize("applies", [True, False])
def test_tables_have_top3_and_fft_columns_only_if_they_apply(results, applies):
    variants = [
        replace(item, costs=item.costs.model_copy(update={"fft_macs": int(applies)})) for item in results.variants
    ]
    results = replace(results, variants=variants)
    summary = build_summary(results)
    results = update_study(results, audit=replace(results.audit, classes=results.classes + ["fourth"] * applies))
    tables = [
        build_calibration_table(results, summary),
        *build_cost_tables(
            summary, results.study.cost_setup, results.study.variants, [item.costs for item in variants]
        ),
    ]
    headers = {column.header for table in tables for column in table.columns}
    assert ("Top-3 (%)" in headers, "FFT (M MACs)" in headers) == (applies, applies)
