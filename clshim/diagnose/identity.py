"""Says what a finding's objects are, so that findings can be told apart without symbols."""

from collections import Counter

import numpy as np

from clshim import units
from clshim.diagnose.finding import Finding
from clshim.diagnose.kinds import Tag
from clshim.diagnose.wording import exact_size, listed
from clshim.model.columns import Array, sums_by
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.model.tables import Kind, LinkKind

MOST_KERNELS = 16  # in the details


def identify(model: Model, finding: Finding) -> None:
    """Add their usual size and their kernels to the finding's evidence and details."""
    if not finding.has(Tag.OBJECTS | Tag.HELD):
        return
    sizes: Counter[int] = Counter()
    kernels: Counter[str] = Counter()
    for subject in finding.subjects:
        if subject.series is None:
            continue
        process = model.processes[subject.process - 1]
        objects, series_of = process.objects, process.origins.series
        is_held = (series_of[objects.origin] == subject.series) & (objects.references > 0)
        sample = objects[is_held]
        if not len(sample):  # they grew, and were released in the end
            sample = process.deleted[series_of[process.deleted.origin] == subject.series]
        sizes.update({size: count for size, count in sums_by(sample.size) if size})
        names = sample.kernel_name[sample.type == Kind.KERNEL]
        for name, count in sums_by(np.concatenate([names, _launched(process, is_held)])):
            kernels.update({text: count for text in [process.text(name)] if text})
    sentences = []
    if sizes:
        finding.details["usual_bytes"] = sizes.most_common(1)[0][0]
        sentences += _size_sentences(finding, sizes)
    if kernels:
        finding.details["kernels"] = [name for name, _ in kernels.most_common(MOST_KERNELS)]
        sentences.append(_kernel_sentence(finding, kernels))
    finding.evidence += [" ".join(sentences)] if sentences else []


def _launched(process: Process, is_held: Array) -> Array:
    links = process.links[process.links.kind == LinkKind.LAUNCHED]
    return np.asarray(links.target[is_held[links.owner]], np.uint64)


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
