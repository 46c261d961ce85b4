from clshim.model.retention import retention_by_site as keepers

__all__ = ["keepers"]
