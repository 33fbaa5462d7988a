from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafbench.analysis.loading import load_results
from leafbench.analysis.results import EvaluationImages
from leafbench.analysis.summary import build_summary
from leafbench.config.study import Contrast
from leafbench.report.conclusions import build_conclusions, describe_method
from leafbench.report.figures.model_comparison import ComparisonPlotter
from leafbench.report.tables.overview import build_overview_table
from leafbench.report.tables.significance import build_best_comparison_table, build_contrast_table, build_pairwise_table
from leafbench.storage.run_store import RunStore
from leafbench.storage.schemas import TuningResult, TuningTrial

TESTS_DIRECTORY = Path(__file__).parents[2]
TEMPLATE = load_results(RunStore(TESTS_DIRECTORY / "fixtures" / "format_v1" / "study"))


def load_reference(name):
    return load_results(RunStore(TESTS_DIRECTORY.parent / "results" / "reference" / name))


def create_variant(title, errors=(), *, size=1, latency_ms=None, spread_ms=0.01, recipe=None, failure=None, **settings):
    """Return a variant with one seed that misclassifies the images at `errors`, of at most 1,000."""
    template, latency_ms = TEMPLATE.variants[0], latency_ms or size
    run = template.runs[0]
    settings = run.settings.model_copy(update={"recipe": replace(run.settings.recipe, **recipe or {}), **settings})
    seed = replace(
        template.seeds[0],
        runs=[run.model_copy(update={"settings": settings})],
        predictions=np.isin(np.arange(1000), errors).astype(int),
    )
    latencies = {"latency_ms": latency_ms, "latency_median_ms": latency_ms, "latency_p95_ms": latency_ms + spread_ms}
    costs = template.costs.model_copy(update={"params": size * 10**6, "macs": size * 10**9, **latencies})
    return replace(template, name=title, title=title, seeds=[seed], costs=costs, failure=failure)


def create_results(*variants, image_count=1000, **study_fields):
    indices = np.arange(image_count)
    variants = [
        replace(variant, seeds=[replace(seed, predictions=seed.predictions[:image_count]) for seed in variant.seeds])
        for variant in variants
    ]
    images = EvaluationImages(indices.astype(str), 0 * indices, indices, indices < 0)
    return replace(TEMPLATE, variants=variants, images=images, study=TEMPLATE.study.model_copy(update=study_fields))


def find_sentences(results, text):
    return [sentence for sentence in build_conclusions(results) if text in sentence]


def list_bold_columns(results):
    table = build_overview_table(results, build_summary(results))
    return {
        column.header for row in table.rows for column, cell in zip(table.columns, row, strict=True) if cell.is_best
    }


def test_conclusions_recommend_cheaper_model_with_bound_on_loss():
    results = create_results(
        create_variant("Poor", range(300)), create_variant("Best", size=9), create_variant("Near", range(2), size=5)
    )
    bound = f"at most {-100 * build_best_comparison_table(results).frame['difference_low'][0]:.1f} points worse"
    expected_prefixes = [
        "Best is the most accurate: 100.0%",
        f"No significant difference from Best, which does not imply equal accuracy: Near is {bound}.",
        "Significantly less accurate than Best: Poor by 26.",
        f"Near is cheaper than Best and {bound}: 5 against 9 M parameters, 5 against 9 G MACs and 5.0 against 9.0 ms",
    ]
    for sentence, prefix in zip(build_conclusions(results)[:4], expected_prefixes, strict=True):
        assert sentence.startswith(prefix)
    assert "Latency (ms)" in list_bold_columns(results)


def test_conclusions_recommend_nothing_when_small_test_set_hides_large_loss():
    results = create_results(create_variant("Best", size=9), create_variant("Small", range(3)), image_count=12)
    assert find_sentences(results, "No significant difference from Best")
    assert find_sentences(results, "cheaper") == ["No cheaper model is shown to be within 2 points of Best."]


def test_conclusions_claim_no_fastest_among_identical_models():
    results = create_results(*(create_variant(str(latency), latency_ms=latency) for latency in (0.62, 0.28, 0.35)))
    assert not find_sentences(results, "is cheaper")
    assert "Latency (ms)" not in list_bold_columns(results)


def test_conclusions_omit_latency_within_its_spread():
    results = create_results(create_variant("Large", size=5, spread_ms=2), create_variant("Small", size=4))
    (sentence,) = find_sentences(results, "Small is cheaper")
    assert " ms" not in sentence
    assert "Latency (ms)" not in list_bold_columns(results)


def test_conclusions_do_not_recommend_smaller_but_slower_model():
    results = create_results(create_variant("Large", size=5), create_variant("Small", latency_ms=20))
    assert not find_sentences(results, "is cheaper")


def test_conclusions_do_not_rank_variant_with_failed_seeds():
    unstable = create_variant("Unstable", failure="the loss diverged")
    results = create_results(unstable, create_variant("A", range(50)), create_variant("B", range(90)))
    assert build_conclusions(results)[0].startswith("A is the most accurate of the models that did not fail")
    (sentence,) = find_sentences(results, "Unstable failed")
    assert sentence.startswith("Unstable failed: the loss diverged. It is not ranked")
    assert "Accuracy (%)" not in list_bold_columns(results)
    assert not find_sentences(create_results(unstable), "accura")


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 40)), min_size=2, max_size=6))
def test_conclusions_and_verdicts_agree_with_intervals(error_ranges):
    variants = [create_variant(f"M{i}", range(start, start + count)) for i, (start, count) in enumerate(error_ranges)]
    contrasts = [Contrast(name="part", treatment=variant.name, baseline="M0") for variant in variants[1:]]
    results = create_results(*variants, image_count=100, contrasts=contrasts)
    worse, undecided = ("".join(find_sentences(results, text)) for text in ("Significantly less", "No significant"))
    for row in build_best_comparison_table(results).frame.itertuples():
        assert (f"{row.title} by" in worse) == (row.difference_high < 0) == (row.real == "yes")
        assert (f"{row.title} is at most {-100 * row.difference_low:.1f}" in undecided) == (row.difference_high >= 0)
    for build_table, key in ((build_contrast_table, "gain"), (build_pairwise_table, "accuracy")):
        frame = build_table(results).frame
        excludes_zero = (frame[f"{key}_low"] > 0) | (frame[f"{key}_high"] < 0)
        assert excludes_zero.tolist() == (frame["real"] == "yes").tolist() == (frame["p_adjusted"] < 0.05).tolist()


def test_pairwise_table_keeps_its_csv_columns():
    frame = build_pairwise_table(create_results(create_variant("A"), create_variant("B"))).frame
    intervals = {f"{metric}{suffix}" for metric in ("accuracy", "macro_f1") for suffix in ("", "_low", "_high")}
    assert set(frame) >= {"first", "second", "p", "p_holm", "real", "macro_f1_p_holm", *intervals}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"cutmix": True}, "CutMix: on for B; off for A"),
        ({"augment": False}, "augmentation: off for B; on for A"),
        ({"teacher": "large 0123"}, "distillation: on for B; off for A"),
        ({"recipe": {"epochs": 50}}, "epochs: 50 for B; 3 for A"),
    ],
)
def test_conclusions_name_confounder(settings, expected):
    results = create_results(create_variant("B", **settings), create_variant("A"))
    assert find_sentences(results, "confounded") == [f"The comparison is confounded by {expected}."]


@pytest.mark.parametrize(
    ("name", "model", "is_confounded"),
    [("CutMix + gate", "gated", False), ("Gate", "gated", True), ("Mix", "net", False)],
)
def test_conclusions_exempt_only_the_subject_of_a_contrast(name, model, is_confounded):
    variants = create_variant("A", model="net"), create_variant("B", model=model, cutmix=True)
    results = create_results(*variants, contrasts=[Contrast(name=name, treatment="B", baseline="A")])
    assert bool(find_sentences(results, "confounded by CutMix")) == is_confounded


def test_conclusions_exempt_axes_and_tuned_settings():
    variants = [create_variant(str(size), recipe={"image_size": size, "learning_rate": 1 / size}) for size in (32, 64)]
    assert len(find_sentences(create_results(*variants), "confounded")) == 2
    variants = [
        replace(item, record=item.record.model_copy(update={"factors": {"size": item.name}})) for item in variants
    ]
    assert not find_sentences(create_results(*variants), "confounded")
    trials = [TuningTrial(settings={"learning_rate": 0.1}, state="complete", val_accuracy=1)]
    tuning = [TuningResult(run_name="A", fold=None, trials=trials, best_index=0, edge_settings=[])]
    variants = create_variant("A"), create_variant("B", recipe={"learning_rate": 0.1})
    assert not find_sentences(create_results(*variants, tuning=tuning), "confounded")


@pytest.mark.parametrize(
    ("policies", "expected"),
    [
        (("best", "best"), "same split and recipe. Checkpoints were selected on validation images."),
        (("last", "last"), "same split and recipe. Each model was evaluated with its last epoch's weights."),
        (("best", "last"), "differ in keep. M1 was evaluated with the last epoch's weights."),
    ],
)
def test_method_states_checkpoint_policy(policies, expected):
    variants = [create_variant(f"M{index}", recipe={"keep": keep}) for index, keep in enumerate(policies)]
    assert expected in describe_method(create_results(*variants))


def test_reference_comparison_names_vgg16_and_the_underfitted_model():
    results = load_reference("plantdoc-comparison-quick")
    (vgg16,) = (item for variant, item in results.differences_from_best.items() if variant.name == "vgg16")
    assert bool(find_sentences(results, "VGG16 by")) == (vgg16.interval.high < 0)
    assert bool(find_sentences(results, "VGG16 is at most")) == (vgg16.interval.high >= 0)
    assert not find_sentences(results, "top")
    assert find_sentences(results, "random weights for FA-Unet; pretrained weights for the others")
    assert find_sentences(results, "auxiliary loss: on for FAF-Net")
    assert [variant.name for variant in results.variants if variant.is_still_improving] == ["fa_unet"]
    assert find_sentences(results, "FA-Unet was still improving")

    summary = build_summary(results)
    (axes,) = ComparisonPlotter(results, summary).draw_accuracy_versus_cost(summary, "macs").figure.axes
    # FA-Unet has the fewest MACs, so it would otherwise start the Pareto front.
    assert axes.lines[0].get_ydata().min() > 60


@pytest.mark.parametrize(
    "name", ["plantdoc-faf-ablation-quick", "plantvillage-fruit-fa-unet-ablation-quick-100epochs-128px"]
)
def test_reference_ablation_is_converged_and_not_confounded(name):
    results = load_reference(name)
    assert not find_sentences(results, "confounded") + find_sentences(results, "still improving")
