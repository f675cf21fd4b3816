import pytest

from hmpd.errors import unknown


@pytest.mark.parametrize(
    ("value", "valid", "message"),
    [
        ("BGI", ["big", "little"], "unknown class 'BGI'; did you mean 'big'?"),
        ("xyz", ["big", "little"], "unknown class 'xyz'; choose from big, little"),
        ("xyz", [], "unknown class 'xyz'"),
        ("xyz", map(str, range(1000)), "unknown class 'xyz'"),
        ("x" * 9999, [], f"unknown class '{'x' * 80}'"),
    ],
    ids=["near", "far", "no choice", "too many to list", "long"],
)
def test_unknown(value, valid, message):
    assert unknown("class", value, valid) == message
