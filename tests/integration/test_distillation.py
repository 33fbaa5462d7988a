import pytest
from factories import write_file
from training_helpers import RUN_PATH, read_artifacts, read_json

from leafbench import LeafbenchError
from leafbench.errors import SettingsConflictError
from leafbench.training.distillation import Teacher

pytestmark = pytest.mark.usefixtures("skip_report")


@pytest.fixture
def teacher_run(run_tiny_study, tmp_path):
    run_tiny_study(out=tmp_path / "teacher", image_size=48, epochs=8)
    return tmp_path / "teacher" / RUN_PATH


def test_student_learns_from_teacher_logits_only(run_tiny_study, teacher_run, tmp_path, monkeypatch):
    recipe_path = write_file(tmp_path / "teacher-only.toml", b"teacher_weight = 1.0\nlearning_rate = 0.05")
    options = {"teacher": teacher_run, "recipe": recipe_path, "epochs": 8}
    summary = run_tiny_study(**options, out=tmp_path / "student")
    assert summary["accuracy"][0] > 0.9
    assert "distilled from nets.py:tiny" in " ".join(summary.attrs["overview"].split())
    compute_logits = Teacher.compute_logits
    monkeypatch.setattr(Teacher, "compute_logits", lambda *arguments: compute_logits(*arguments).roll(1, 1))
    assert run_tiny_study(**options, out=tmp_path / "permuted")["accuracy"][0] < 0.1


def test_distillation_rejects_teacher_with_different_split(run_tiny_study, teacher_run, dataset_directory, tmp_path):
    with pytest.raises(LeafbenchError, match="may have seen these test images"):
        run_tiny_study(dataset=dataset_directory / "train", teacher=teacher_run, out=tmp_path / "out")
    with pytest.raises(LeafbenchError, match="same --folds"):
        run_tiny_study(folds=2, teacher=teacher_run, out=tmp_path / "out")
    with pytest.raises(LeafbenchError, match="no finished runs"):
        run_tiny_study(teacher=dataset_directory, out=tmp_path / "out")


def test_distillation_uses_teacher_of_same_fold(run_tiny_study, tmp_path):
    run_tiny_study(folds=2, out=tmp_path / "teacher")
    run_tiny_study(folds=2, teacher=tmp_path / "teacher" / RUN_PATH, out=tmp_path / "student")
    for fold in ("fold-0", "fold-1"):
        teacher, student = (
            read_json(tmp_path / name / RUN_PATH / fold / "run.json") for name in ("teacher", "student")
        )
        assert student["settings"]["teacher"] == f"nets.py:tiny {teacher['files']['model.safetensors'][:16]}"


def test_distilled_and_baseline_runs_are_not_interchangeable(run_tiny_study, teacher_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    baseline_directory = run_tiny_study().attrs["folder"]
    distilled_directory = run_tiny_study(teacher=tmp_path / "teacher").attrs["folder"]
    assert distilled_directory.name == f"{baseline_directory.name}-taught"
    assert read_artifacts(baseline_directory)[0] != read_artifacts(distilled_directory)[0]
    for teacher, output_directory in ((teacher_run, baseline_directory), (None, distilled_directory)):
        with pytest.raises(SettingsConflictError, match="teacher"):
            run_tiny_study(teacher=teacher, out=output_directory)


def test_distillation_rejects_teacher_without_weights(run_tiny_study, teacher_run, tmp_path):
    (teacher_run / "model.safetensors").unlink()
    with pytest.raises(LeafbenchError, match=r"has no model\.safetensors"):
        run_tiny_study(teacher=teacher_run, out=tmp_path / "out")
