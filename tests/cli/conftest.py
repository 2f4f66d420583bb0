import pytest
from runner import BINARY, Runner


@pytest.fixture
def lowtide(tmp_path):
    """`lowtide.run(model, {"x": array}, "--budget", "16M").outputs["y"]`; see runner.py."""
    assert BINARY.exists(), f"{BINARY} is not built; run make, or name a binary in LOWTIDE"
    return Runner(tmp_path)
