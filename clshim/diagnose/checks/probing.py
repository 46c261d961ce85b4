"""Tells a search for the largest allocation from an allocation that the program needed."""

import numpy as np

from clshim.diagnose.incidents import Incident


def is_probe(incident: Incident) -> bool:
    return (
        incident.process.exit_code == 0
        and incident["size"] < 1 << 63
        and (_settled_for_less(incident) or _tried_ever_more(incident))
    )


def _settled_for_less(incident: Incident) -> bool:
    process, series = incident.process, incident.process.tables.series
    own = series[
        (series["site"] == process.site_id(incident["stack"]))
        & (series["kind"] == incident["type"])
    ]
    return bool(
        len(own)
        and incident["first_call"] < own[0]["first_call"]
        and incident["last_ns"] <= own[0]["last_ns"]
        and 0 < own[0]["largest"] < incident["smallest_size"]
    )


def _tried_ever_more(incident: Incident) -> bool:
    """The stack was granted rising sizes, gave each back before the next, and no kernel got one."""
    tables = incident.process.tables
    stack = incident["created_stack"] or incident["stack"]
    origins = np.flatnonzero(tables.origins["stack"] == stack)
    own = tables.placements[np.isin(tables.placements["origin"], origins[origins > 0])]
    return bool(
        (own["rises"] >= 2).any()
        and (own["peak_bytes"] == own["largest"]).all()
        and (own["largest"] <= incident["largest_size"]).any()
        and not own["bytes"].any()
        and not own["is_argument"].any()
    )
