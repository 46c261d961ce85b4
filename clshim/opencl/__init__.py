"""OpenCL itself: its functions, object types and error names."""
