import pytest
from training_helpers import read_json, write_json

from leafbench.errors import CorruptRecordError
from leafbench.storage.schemas import RunRecord, StudyRecord
from leafbench.storage.serialization import read_record


@pytest.mark.parametrize(("relative_path", "schema"), [("run.json", RunRecord), ("../../../study.json", StudyRecord)])
def test_read_record_names_any_missing_key(finished_run, tmp_path, relative_path, schema):
    values, path = read_json(finished_run / relative_path), tmp_path / "record.json"
    write_json(path, values)
    assert isinstance(read_record(path, schema), schema)
    for missing_key in values:
        write_json(path, {key: value for key, value in values.items() if key != missing_key})
        with pytest.raises(CorruptRecordError, match=rf"\(.*{missing_key}"):
            read_record(path, schema)


def test_read_record_names_missing_nested_key(finished_run, tmp_path):
    values = read_json(finished_run / "run.json")
    del values["settings"]["seed"]
    write_json(path := tmp_path / "run.json", values)
    with pytest.raises(CorruptRecordError, match=r"settings\.seed"):
        read_record(path, RunRecord)
