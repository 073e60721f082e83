import pytest

from gub_pipeline.files import atomic


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    target = tmp_path / "list.csv"
    target.write_text("old")
    with pytest.raises(OSError, match="full"), atomic(target) as draft:
        draft.write_text("half")
        raise OSError("The disk is full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("list.csv", "old")]
