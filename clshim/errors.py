"""The one exception that means bad input rather than a fault in clshim."""


class ClshimError(Exception):
    """A problem that the user can mend. Its message is one line that names the cause."""
