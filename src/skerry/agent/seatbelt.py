"""Confinement by Seatbelt, on macOS."""

import json
import re
from pathlib import Path

from skerry.agent.access import OWN_TEMPORARY, Access, Rules
from skerry.evaluators.sandbox.seatbelt import Profile

# A hidden folder's metadata stay readable, since a path that is open may lead through it.
_READ, _WRITE = "file-read-data file-read-xattr", "file-write* file-link"


def agent_profile(rules: Rules, temporary: Path) -> Profile:
    """Allow everything but what the rules close. `temporary` is the system's temporary folder."""
    own = json.dumps(f"^{re.escape(str(temporary))}/{OWN_TEMPORARY.pattern}(/|$)", ensure_ascii=False)
    profile = Profile("(allow default)", f"(deny {_READ} {_WRITE} (regex {own}))")
    for path, access in rules:
        for operations, needed in ((_READ, Access.READ), (_WRITE, Access.WRITE)):
            (profile.allow if access >= needed else profile.deny)(operations, [path])
    profile.pin(path for path, _ in rules)
    return profile
