"""JSON that every parser accepts, whatever the user's names hold."""

import json
import re

from clshim.printable import printable


def dumps(document: object, indent: int | None = 2) -> str:
    """ASCII only. A byte that is not UTF-8 is spelled out, as `\\xff`."""
    text = json.dumps(document, indent=indent, ensure_ascii=False)
    return text if text.isascii() and "\x7f" not in text else re.sub("[^\0-~]", _escape, text)


def _escape(match: re.Match[str]) -> str:
    is_lone_byte = "\ud800" <= match[0] <= "\udfff"
    return json.dumps(printable(match[0]) if is_lone_byte else match[0])[1:-1]
