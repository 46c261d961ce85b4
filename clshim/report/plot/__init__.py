"""The post-mortem figure: a module for each panel, and a few that they share."""

from clshim.report.plot.drawing import figure, save

__all__ = ["figure", "save"]
