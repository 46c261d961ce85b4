"""Statistics, and the tables that show them."""

import random
from collections.abc import Sequence
from statistics import median, quantiles

RESAMPLES = 2000


def spread(values: Sequence[float], digits: int = 0) -> str:
    """The median, then the lowest and the highest."""
    return f"{median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def ratio(part: float, whole: float) -> str:
    """Noise can make an added cost negative, and then it has no ratio."""
    return f"{part / whole:,.2f}" if part > 0 and whole > 0 else "-"


def slowdown(traced: Sequence[float], bare: Sequence[float]) -> str:
    """The median of the paired ratios, with a bootstrapped 95% confidence interval."""
    changes = [one / other - 1 for one, other in zip(traced, bare, strict=True)]
    chance = random.Random(0)
    medians = [median(chance.choices(changes, k=len(changes))) for _ in range(RESAMPLES)]
    low, *_, high = quantiles(medians, n=40)
    return f"{median(changes):+.1%} ({low:+.1%} to {high:+.1%})"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """In Markdown, so that it can go into the docs as it is."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print(f"\n### {title}\n")
    for row in [header, ["-" * width for width in widths], *rows]:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)
