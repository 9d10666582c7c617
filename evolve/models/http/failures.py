"""The ways in which a request fails, and what an error status means."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from skerry.evolve.errors import SkerryError

OUTPUT_LIMIT = "output limit was reached"
PROMPT_REFUSAL = re.compile(
    r"content[ _-]?(filter|policy|management)|invalid_prompt|usage polic|flagged|prohibited_content|bio_policy"
    rf"|policy_violation|{OUTPUT_LIMIT}",
    re.I,
)
# Services report these with 400 or 429, although neither another prompt nor a wait can help.
ACCOUNT_FAULT = re.compile(
    r"insufficient[ _](quota|balance|credits?|funds)|credit balance|billing_(error|hard_limit|not_active)"
    r"|spend(ing)?[ _](limit|cap)|specified (workspace )?API usage limits|budget has been exceeded|budget_exceeded"
    r"|organization_on_hold|organization has been disabled|API key (not valid|expired)",
    re.I,
)
REQUEST_TOO_LARGE = re.compile(r"request[ _]too[ _]large|tokens must be reduced", re.I)


class Kind(Enum):
    """What went wrong with one try."""

    REJECTED = auto()  # The status says that the request itself is wrong.
    SERVER_ERROR = auto()
    RATE_LIMIT = auto()
    CONNECTION = auto()
    QUEUED = auto()  # It timed out while the server was answering other requests.
    GARBLED = auto()


@dataclass(eq=False)
class Failure(Exception):
    """One try of a request failed. `reason` completes a sentence that starts with the server's URL."""

    kind: Kind
    reason: str
    status: int = 0
    billable: bool = False
    retry_after: float = 0


class Refused(SkerryError):
    """The server answered that the request is wrong, so sending it again would not help."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class Unanswerable(SkerryError):
    """The server fails on one request again and again, while it answers others."""


def status_failure(status: int, body: str, headers: Mapping[str, str] | None = None) -> Failure:
    """Classify an error by its HTTP status, or by the status that an error inside an answer gives."""
    is_final = ACCOUNT_FAULT.search(body) or (status == 429 and REQUEST_TOO_LARGE.search(body))
    if is_final or (status < 500 and status not in (408, 409, 429)):
        kind = Kind.REJECTED
    else:
        kind = Kind.RATE_LIMIT if status in (429, 529) else Kind.SERVER_ERROR
    reason = f"answered {status}: {' '.join(body[:2000].split())}"
    return Failure(kind, reason, status, billable=OUTPUT_LIMIT in body, retry_after=_retry_after(headers or {}))


def _retry_after(headers: Mapping[str, str]) -> float:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0
