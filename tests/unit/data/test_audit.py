from factories import create_class_files, write_files

from leafbench.data.audit import audit_images
from leafbench.data.grouping import group_images
from leafbench.data.loading import load_images
from leafbench.data.sources.registry import resolve_source


def test_audit_images_needs_no_training_split(tmp_path):
    files = create_class_files("test/", 1)
    write_files(tmp_path, files | {"test/rust/duplicate.png": files["test/rust/0.png"]})
    images = load_images(resolve_source(str(tmp_path)), None, 32)
    audit = audit_images(images, group_images(images))
    assert audit.exact_duplicates == [["test/rust/0.png", "test/rust/duplicate.png"]]
    assert sum(sum(counts.values()) for counts in audit.counts.values()) == len(images.paths) == 4
    assert not audit.is_builtin and not audit.differs_from_official
