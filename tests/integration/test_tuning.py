import numpy as np
import pytest
from factories import write_file

from leafbench import LeafbenchError
from leafbench.data.image_cache import ImageCache
from leafbench.experiments import run as run_module
from leafbench.storage.run_store import RunStore

pytestmark = pytest.mark.usefixtures("skip_report")


def read_trials(store, count, name="nets.py:tiny"):
    return [store.get_trial(name, number).read_trial() for number in range(count)]


def test_tuning_recovers_from_low_learning_rate_within_three_runs(run_tiny_study, tmp_path):
    options = {"epochs": 9, "set": {"learning_rate": 1e-4}}
    untuned = run_tiny_study(**options, out=tmp_path / "untuned")
    tuned = run_tiny_study(**options, tune=6, out=tmp_path / "tuned")
    (result,) = (store := RunStore(tmp_path / "tuned")).read_study().tuning
    best_rate = result.trials[result.best_index].settings["learning_rate"]
    assert store.get_run("nets.py:tiny", 0).read_record().settings.recipe.learning_rate == best_rate > 1e-3
    assert tuned["val_accuracy"][0] > max(0.9, untuned["val_accuracy"][0])
    assert sum(len(trial.history) for trial in read_trials(store, 6)) <= 2 * 9


def test_trials_never_read_test_images(run_tiny_study, tmp_path, monkeypatch):
    read_paths, read, execute_trial = set(), ImageCache.read, run_module.execute_trial

    def record_read(cache, indices):
        read_paths.update(np.array(cache.names)[indices])
        return read(cache, indices)

    def execute_and_record(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ImageCache, "read", record_read)
            execute_trial(*arguments)

    monkeypatch.setattr(run_module, "execute_trial", execute_and_record)
    run_tiny_study(tune=2, out=tmp_path / "out")
    assert len(read_paths) == 60 and all(path.startswith("train/") for path in read_paths)


def test_interrupted_tuning_resumes_to_same_result(run_tiny_study, interrupt_at_epoch, tmp_path, capsys):
    options = {"tune": 4, "epochs": 6}
    run_tiny_study(**options, out=tmp_path / "expected")
    for epoch in (2, 3):
        with interrupt_at_epoch(epoch):
            run_tiny_study(**options, out=tmp_path / "resumed")
    capsys.readouterr()
    run_tiny_study(**options, out=tmp_path / "resumed")
    assert ", trial " not in capsys.readouterr().err
    expected, resumed = (RunStore(tmp_path / name) for name in ("expected", "resumed"))
    assert resumed.read_study().tuning == expected.read_study().tuning
    assert len({store.get_run("nets.py:tiny", 0).weights_path.read_bytes() for store in (expected, resumed)}) == 1


def test_study_file_widens_search_and_every_variant_gets_same_trials(run_tiny_study, custom_model_file, tmp_path):
    study = write_file(
        tmp_path / "wide.toml",
        f"""variants = [{{ model = "{custom_model_file}:tiny" }}, {{ model = "{custom_model_file}:wider" }}]
        [search]
        weight_decay = {{ low = 0.1, high = 0.5 }}
        flips = ["none", "horizontal"]""".encode(),
    )
    run_tiny_study(models=None, study=study, tune=4, out=tmp_path / "out")
    results = RunStore(tmp_path / "out").read_study().tuning
    assert [len(result.trials) for result in results] == [4, 4]
    for result in results:
        assert 0.1 <= result.trials[3].settings["weight_decay"] <= 0.5 and result.trials[3].settings["flips"] != "all"


def test_each_fold_is_tuned_separately(run_tiny_study, tmp_path):
    run_tiny_study(tune=2, folds=2, out=tmp_path / "out")
    assert [result.fold for result in RunStore(tmp_path / "out").read_study().tuning] == [0, 1]


def test_diverging_model_fails_after_tuning(run_tiny_study, custom_model_file, tmp_path):
    summary = run_tiny_study(models=f"{custom_model_file}:non_finite", tune=2, out=tmp_path / "out")
    assert [trial.state for trial in read_trials(RunStore(tmp_path / "out"), 2, "nets.py:non_finite")] == [
        "diverged"
    ] * 2
    assert summary["status"].tolist() == ["failed"]


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("epochs = [1, 2]", "cannot vary epochs"),
        ("hue = { low = 0, high = 2 }", "hue is 2"),
        ("hu = [0, 1]", "Did you mean hue"),
    ],
)
def test_invalid_search_space_is_rejected(run_tiny_study, tmp_path, search, message):
    study = write_file(tmp_path / "bad.toml", f'variants = [{{ model = "vgg16" }}]\n[search]\n{search}'.encode())
    with pytest.raises(LeafbenchError, match=message):
        run_tiny_study(study=study, tune=4, out=tmp_path / "out")
