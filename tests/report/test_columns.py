import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from clshim.printable import printable
from clshim.report.columns import Labels, decimal, digits, joined, label, on_rows


def lines(*columns):
    return joined([*columns, b"\n"]).decode().split("\n")[:-1]


@given(st.lists(st.integers(0, 2**64 - 1)), st.sampled_from([0, 4, 8]))
def test_digits(numbers, width):
    assert lines(digits(np.array(numbers, np.uint64), width)) == [f"{n:{width}}" for n in numbers]


@given(st.lists(st.integers(0, 2**63 - 1)), st.integers(1, 9))
def test_decimals(numbers, places):
    expected = [f"{n // 10**places}.{n % 10**places:0{places}}" for n in numbers]
    assert lines(decimal(np.array(numbers, np.int64), places)) == expected


@given(st.lists(st.text(max_size=20), min_size=1), st.data())
def test_labels_on_some_rows(texts, data):
    keys = np.array(data.draw(st.lists(st.integers(-1, len(texts) - 1))), np.int64)
    rows = np.flatnonzero(keys >= 0)
    column = on_rows(rows, len(keys), Labels(lambda key: label(texts[key]))(keys[rows]))
    expected = ["0" + (printable(texts[key]) if key >= 0 else "") for key in keys]
    assert lines(digits(keys * 0), column) == expected
