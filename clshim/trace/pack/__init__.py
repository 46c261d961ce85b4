"""A trace as one compressed file."""
