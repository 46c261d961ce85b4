"""The time axis, thinning and the fitting of text, on made-up input."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from clshim.report.plot.bands import thinned
from clshim.report.plot.clock import END, clock_for
from clshim.report.plot.lettering import LABEL

MS = 1_000_000
GAPS = st.lists(st.integers(0, 13).flatmap(lambda power: st.integers(0, 10**power)), max_size=40)


def test_a_start_up_is_folded_away():
    work = np.linspace(1500 * MS, 1503 * MS, 500)
    clock = clock_for(np.concatenate([[200 * MS, 201 * MS, 1400 * MS], work]))
    assert np.ptp(clock.position(work)) > 0.9
    assert [label for _, label in clock.fold_ticks()] == ["+1.5 s"]
    assert "1.5020 s" in [label for _, label in clock.ticks()]


def test_a_steady_loop_is_not_folded():
    assert not clock_for(np.arange(12) * 1000 * MS).folds


@given(GAPS)
def test_any_clock_runs_forwards_to_its_end(gaps):
    times = np.cumsum(gaps, dtype=np.int64)
    clock = clock_for(times)
    assert (np.diff(clock.position(times)) >= 0).all()
    assert abs(clock.position(clock.end_ns) - END) < 1e-9
    labels = [label for _, label in clock.ticks()]
    assert len(set(labels)) == len(labels) <= 12


@given(st.lists(st.tuples(st.integers(0, 100), st.integers(0, 1000)), max_size=60))
def test_thinning_keeps_each_bins_peak_and_carries_the_last_value(points):
    points.sort(key=lambda point: point[0])
    times, values = np.array(points, np.int64).reshape(-1, 2).T
    expected, latest = [], 0
    for end in range(10, 101, 10):
        within = [value for time, value in points if end - 10 < max(time, 1) <= end]
        expected.append(max(within, default=latest))
        latest = within[-1] if within else latest
    assert thinned(times, values, np.arange(0, 101, 10)).tolist() == expected


@given(st.text(st.characters(exclude_categories=()), max_size=200), st.floats(0.5, 4))
def test_any_text_is_made_to_fit(text, room):
    for line in [LABEL.fit(text, room), *LABEL.wrap(text, room, 3)]:
        assert line.isprintable()
        assert LABEL.width(line) <= room + 1e-9


def test_a_long_place_keeps_its_line_number():
    assert LABEL.fit(f"{'x' * 5000} at app.c:17", 2).endswith("at app.c:17")
