"""Why a call failed: the specification's rules, applied to its recorded arguments."""
