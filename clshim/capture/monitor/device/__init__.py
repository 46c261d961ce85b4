"""Samples device memory from outside, through NVML and DRM fdinfo."""
