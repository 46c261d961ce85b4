"""A module per kind of finding: the model in, findings out."""
