"""A module for each kind of finding, and what a few of them share."""
