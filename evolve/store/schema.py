"""The names in a run folder, and the format that this release writes."""

DATABASE = "run.db"
COMPARISON = "comparison.json"
ADAPTERS = "adapters"
CHECK = "check"
EXPORT = "export"
INBOX = "inbox"
LEDGER = "spending.json"
MANIFEST = "manifest.json"  # This is in an export.
PROBLEM = "problem"
VERSION = 3


def adapter_name(version: int) -> str:
    """The name of a policy version's folder."""
    return f"{version:06d}"
