import pytest

from tests.surface import STORED, surface


@pytest.mark.slow
def test_nothing_that_was_released_is_lost():
    released = {line for path in STORED.glob("surface-*.txt") for line in path.read_text().splitlines()}
    assert "debiasqa run --plugins" in released
    assert sorted(released - surface()) == []
