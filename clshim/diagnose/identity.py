"""Says what a finding's objects are, so that findings can be told apart without symbols."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain

import numpy as np

from clshim import units
from clshim.diagnose.finding import Finding
from clshim.diagnose.kinds import Tag
from clshim.diagnose.wording import exact_size, listed
from clshim.model.columns import Array, sums_by
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.model.tables import Kind, LinkKind, Objects

MOST_KERNELS = 16  # in the details


class _Tallies:
    """One process's sizes and kernels, by series. One pass serves all its findings."""

    def __init__(self, process: Process) -> None:
        self.sizes: dict[int | None, Counter[int]] = defaultdict(Counter)
        self.kernels: dict[int | None, Counter[str]] = defaultdict(Counter)
        objects, series_of = process.objects, process.origins.series
        deleted, is_held = process.deleted, objects.references > 0
        # Objects that grew, and were all released in the end, are known by a sample.
        is_gone = ~np.isin(series_of[deleted.origin], series_of[objects.origin[is_held]])
        origins = np.concatenate([objects.origin[is_held], deleted.origin[is_gone]])
        sizes = np.concatenate([objects.size[is_held], deleted.size[is_gone]])
        kernels = Objects.joined(
            [
                objects[is_held & (objects.type == Kind.KERNEL)],
                deleted[is_gone & (deleted.type == Kind.KERNEL)],
            ]
        )
        for series, size, count in _pairs(series_of[origins[sizes > 0]], sizes[sizes > 0]):
            self.sizes[series][size] = count
        links = process.links[process.links.kind == LinkKind.LAUNCHED]
        links = links[objects.references[links.owner] > 0]
        for series, name, count in chain(
            _pairs(series_of[kernels.origin], kernels.kernel_name),
            _pairs(series_of[objects.origin[links.owner]], links.target),
        ):
            if text := process.text(name):
                self.kernels[series][text] += count


def _pairs(series: Array, values: Array) -> Iterator[tuple[int, int, int]]:
    """Each series with each of its values, and how often that occurs."""
    distinct, indexes = np.unique(values, return_inverse=True)
    for key, count in sums_by(series.astype(np.int64) * len(distinct) + indexes):
        yield key // len(distinct), int(distinct[key % len(distinct)]), count


def identify(model: Model, findings: list[Finding]) -> None:
    """Add their objects' usual size and kernels to the findings' evidence and details."""
    tallies_of = cache(lambda number: _Tallies(model.processes[number - 1]))
    for finding in findings:
        if finding.has(Tag.OBJECTS | Tag.HELD):
            sizes: Counter[int] = Counter()
            kernels: Counter[str] = Counter()
            for subject in finding.subjects:
                sizes.update(tallies_of(subject.process).sizes.get(subject.series, {}))
                kernels.update(tallies_of(subject.process).kernels.get(subject.series, {}))
            _describe(finding, sizes, kernels)


def _describe(finding: Finding, sizes: Counter[int], kernels: Counter[str]) -> None:
    sentences = []
    if sizes:
        finding.details["usual_bytes"] = sizes.most_common(1)[0][0]
        sentences += _size_sentences(finding, sizes)
    if kernels:
        finding.details["kernels"] = [name for name, _ in kernels.most_common(MOST_KERNELS)]
        sentences.append(_kernel_sentence(finding, kernels))
    finding.evidence += [" ".join(sentences)] if sentences else []


def _size_sentences(finding: Finding, sizes: Counter[int]) -> list[str]:
    usual, count = sizes.most_common(1)[0]
    if finding.count == 1:
        return [] if usual == finding.bytes else [f"Its size is {exact_size(usual)}."]
    if len(sizes) == 1:
        return [f"Each is {exact_size(usual)}."]
    spread = f"Sizes range from {units.size(min(sizes))} to {units.size(max(sizes))}"
    return [f"{spread}; the most usual is {exact_size(usual)}." if count > 1 else f"{spread}."]


def _kernel_sentence(finding: Finding, kernels: Counter[str]) -> str:
    is_one = finding.count == 1
    is_uneven = any(count != finding.count for count in kernels.values())
    names = listed(name + f" ({count:,})" * is_uneven for name, count in kernels.most_common())
    names = f"the kernel{'s' * (len(kernels) > 1)} {names}"
    if finding.object == "kernel":
        return f"{'It is' if is_one else 'They are instances of'} {names}."
    if finding.object == "event":
        which = "They" if kernels.total() == finding.count else "Some"
        return f"{'It is from a launch' if is_one else f'{which} are from launches'} of {names}."
    return f"{'It was' if is_one else 'They were'} used by {names}."
