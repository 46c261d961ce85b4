"""Replays calls into object lifetimes, who holds whom, and timelines."""
