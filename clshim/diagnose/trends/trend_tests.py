"""Tells a trend from a step, a plateau and noise. Each row of the levels is judged on its own."""

import numpy as np

from clshim.model.columns import Array

QUARTERS = np.linspace(0, 1, 5)
_LEAST_LAST_RISE = 0.5  # of the median quarter's
_LEAST_RISING_STEPS = 6  # of nine
_LEAST_LATE_RISE = 0.2  # of the whole rise; a straight line has 5/9 after its fifth tenth
_LEAST_STEEP_FACTOR, _LEAST_STEP_FACTOR, _LEAST_STEEP_STEPS = 8, 1.03, 7
_LEAST_LATE_FACTOR = 1.2


def median_rise(levels: Array) -> Array:
    """From one level to the next. One jump, however large, hardly moves it."""
    return np.asarray(np.median(np.diff(levels), axis=-1))


def keeps_growing(levels: Array) -> Array:
    """For levels at QUARTERS: each quarter rises, and the last has not begun to level off."""
    rises, usual = np.diff(levels), median_rise(levels)
    return np.asarray(
        (rises.min(axis=-1) > usual / 10) & (rises[..., -1] >= _LEAST_LAST_RISE * usual)
    )


def rises_gradually(tenths: Array) -> Array:
    """For noisy levels: most steps rise, none jumps or falls far, and it does not level off."""
    steps, whole = np.diff(tenths), tenths[..., -1:] - tenths[..., :1]
    return np.asarray(
        ((steps > whole / 36).sum(axis=-1) >= _LEAST_RISING_STEPS)
        & (steps < whole / 2).all(axis=-1)
        & (steps > -whole / 4).all(axis=-1)
        & (steps[..., 4:].sum(axis=-1) >= _LEAST_LATE_RISE * whole[..., 0])
    )


def rises_steeply(tenths: Array) -> Array:
    """For levels that multiply: nearly every step rises, by however uneven amounts. A busy
    machine's time slices add jumps to a slope, but between phases the levels stay flat."""
    before, after, last = tenths[..., :-1], tenths[..., 1:], tenths[..., -1]
    return np.asarray(
        (last >= _LEAST_STEEP_FACTOR * tenths[..., 0])
        & ((after > _LEAST_STEP_FACTOR * before).sum(axis=-1) >= _LEAST_STEEP_STEPS)
        & (after > before / 2).all(axis=-1)
        & (last >= _LEAST_LATE_FACTOR * tenths[..., 4])
    )


def floor_ahead(values: Array) -> Array:
    """The least of each value and those after it: what is never given back."""
    return np.minimum.accumulate(values[::-1])[::-1]
