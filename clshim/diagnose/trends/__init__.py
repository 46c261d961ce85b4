"""The statistics behind growth, slowdowns and forecasts."""
