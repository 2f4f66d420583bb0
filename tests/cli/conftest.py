import pytest
from runner import BINARY, Runner


@pytest.fixture
def lowtide(tmp_path):
    """`lowtide.run(model, {"x": array}, "--budget", "16M").outputs["y"]`; see runner.py."""
    assert BINARY.exists(), f"{BINARY} is not built; run make, or name a binary in LOWTIDE"
    return Runner(tmp_path)


@pytest.fixture
def given(tmp_path):
    def save(data, name="photo é"):  # the content tells the format
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save
