"""Fetches debug files with elfutils' client, from the servers that DEBUGINFOD_URLS names."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

CLIENT = "debuginfod-find"
_PATIENCE = {"DEBUGINFOD_TIMEOUT": "5", "DEBUGINFOD_RETRY_LIMIT": "0"}  # unless the user set them


def is_wanted() -> bool:
    return bool(os.environ.get("DEBUGINFOD_URLS", "").strip())


def lacks_client() -> bool:
    return is_wanted() and not shutil.which(CLIENT)


@cache
def fetch_debug_file(build_id: str) -> Path | None:
    """Its place in the client's cache."""
    if not (build_id and is_wanted() and (client := shutil.which(CLIENT))):
        return None
    found = subprocess.run(
        [client, "debuginfo", build_id],
        env=_PATIENCE | os.environ,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    return None if found.returncode else Path(os.fsdecode(found.stdout.removesuffix(b"\n")))
