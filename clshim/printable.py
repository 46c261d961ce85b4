"""Makes users' text safe to show: names and paths may hold any byte."""


def printable(text: str) -> str:
    """Spell out control characters, and bytes that are not UTF-8, as backslash escapes."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else _escape(letter) for letter in text)


def _escape(letter: str) -> str:
    if "\udc80" <= letter <= "\udcff":  # how Python carries a byte that it could not decode
        return f"\\x{ord(letter) - 0xDC00:02x}"
    return letter.encode("unicode_escape").decode()
