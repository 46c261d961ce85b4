"""Decides, from `--heap`, whether the driver or the program is behind a rise in host memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clshim import units
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.trends.heap_growth import (
    Share,
    driver_library,
    is_build,
    is_sampled,
    shares_of_growth,
)
from clshim.diagnose.trends.host_growth_detection import HostTrend, Unexplained
from clshim.diagnose.trends.host_memory import host_bytes_at
from clshim.diagnose.wording import place
from clshim.model.process import Process
from clshim.opencl.functions import function_name

_ENOUGH = 0.4  # of the rise, for the larger of the two to be called its cause
_WORTH_A_WORD = 0.1
_MOST_SHARES = 3
_MOST_STACKS = 10


@dataclass(frozen=True)
class Allocator:
    """Whoever kept the most."""

    process: Process
    shares: list[Share]  # its own, the largest first
    others_bytes: float  # what the other of the two kept

    @property
    def is_driver(self) -> bool:
        return self.shares[0].is_drivers

    def name_in(self, finding: Finding) -> None:
        """Replace the finding's guesses."""
        process, source = self.process, self.shares[0].largest
        finding.inference = None
        finding.details["allocator"] = "driver" if self.is_driver else "program"
        kept = "; ".join(
            f"about {units.size(share.bytes)} {self._where(share)}"
            for share in self.shares[:_MOST_SHARES]
            if share.bytes >= _WORTH_A_WORD * self.shares[0].bytes
        )
        if self.is_driver:
            finding.message += " The driver keeps it."
            finding.evidence.insert(0, f"The driver allocated and kept {kept}.")
            finding.details["library"] = driver_library(process, source)
            if source.function:
                finding.call = function_name(source.function)
                finding.site = process.site(source.call_stack)
            finding.advice = "Send this report to the driver's vendor. Until it is mended, " + (
                "use a smaller global size, or split the work over several runs of the program."
                if "bytes_per_work_item" in finding.details
                else "make fewer such calls, or split the work over several runs of the program."
            )
        else:
            finding.message += " The program keeps it."
            finding.evidence.insert(0, f"The program allocated and kept {kept}.")
            finding.site = process.site(source.stack) or finding.site
            finding.advice = "Free what this line allocates once it is no longer needed."
        if self.others_bytes >= _WORTH_A_WORD * self.shares[0].bytes:
            other = "program" if self.is_driver else "driver"
            finding.evidence.insert(
                1, f"The {other} kept about {units.size(self.others_bytes)} too."
            )

    def add_stacks(self, tally: StackTally) -> None:
        kept, largest = self.shares[0].by_source, self.shares[0].largest
        if self.is_driver and largest.call_stack:
            tally.add("called", self.process, largest.call_stack, 1, self.shares[0].bytes)
        for source, size in kept.most_common(_MOST_STACKS):
            if source.stack and size >= _WORTH_A_WORD * kept[largest]:
                tally.add("allocated", self.process, source.stack, 1, size)

    def is_covered_by(self, earlier: Sequence[Finding]) -> bool:
        """Whether the driver keeps it in builds that a warning of `rebuild` has named."""
        source = self.shares[0].largest
        sites = [f.site for f in earlier if f.kind == "rebuild" and f.severity > Severity.NOTE]
        return self.is_driver and is_build(source) and self.process.site(source.call_stack) in sites

    def _where(self, share: Share) -> str:
        source = share.largest
        if not share.is_drivers:
            site = self.process.site(source.stack)
            return f"in {place(site)}" if site else "in small amounts from many stacks"
        library = driver_library(self.process, source)
        when = (
            f"inside {function_name(source.function)}" if source.function else "on its own threads"
        )
        return f"in {library}, {when}" if library else when


def allocator_of(unexplained: Unexplained, trend: HostTrend) -> Allocator | None:
    """None without samples, or where they account for too little of the rise."""
    process = unexplained.process
    if not is_sampled(process):
        return None
    shares = shares_of_growth(process, trend.start_ns, trend.end_ns)
    drivers = [share for share in shares if share.is_drivers]
    programs = [share for share in shares if not share.is_drivers]
    ends = np.array([trend.start_ns, trend.end_ns])
    objects_bytes = float(np.diff(host_bytes_at(process, ends) - unexplained.at(ends))[0])
    by_driver = sum(share.bytes for share in drivers) - max(objects_bytes, 0)
    by_program = sum(share.bytes for share in programs)
    if max(by_driver, by_program) < _ENOUGH * trend.bytes:
        return None
    if by_driver > by_program:
        return Allocator(process, drivers, by_program)
    return Allocator(process, programs, by_driver)


def say_why_unknown(finding: Finding, process: Process) -> None:
    if obstacle := process.notes.heap.obstacle:
        finding.evidence.append(f"--heap could not see who allocates in this process: {obstacle}.")
    elif is_sampled(process):
        finding.details["allocator"] = None
        finding.evidence.append("Blocks from malloc and anonymous mmap account for little of it.")
        finding.inference = (
            "Memory that was allocated earlier is only now being used, the heap is fragmented, or "
            "the driver gets memory in a way that --heap does not see."
        )
        finding.advice = "Run it for longer, to see whether the rise ends."
    else:
        finding.advice += " `clshim trace --heap` tells whether the program or the driver keeps it."
