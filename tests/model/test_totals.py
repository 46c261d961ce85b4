import game

from clshim.model import totals
from clshim.model.model import Model


def test_counts_add_up_over_processes_but_peaks_do_not(trace):
    program = game.traced().with_name("game")
    model = Model(trace("sh", "-c", '"$0"; "$0"', program).path).replay()
    functions, peak = totals.function_totals(model), totals.peak(model)
    assert totals.type_totals(model)["mem"] == totals.TypeTotals(
        created=16, live=16, live_bytes=34 * 1024, most_live=8
    )
    assert functions["clCreateBuffer"].calls == 16
    assert sum(each.calls for each in functions.values()) == totals.total_calls(model)
    assert peak.bytes == sum(holder.bytes for holder in peak.holders) == 17 * 1024
    assert peak.holders[0].site.function == "allocate"
