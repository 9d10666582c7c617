"""How long a hosted model's reply may be."""

from skerry.evolve.config.defaults import HOSTED_REPLY_TOKENS, MAX_HOSTED_REPLY_TOKENS


class ReplyLimit:
    """The user's limit, or else room that grows with the model's replies. Only the server can lower either."""

    def __init__(self, given: int | None, context_tokens: int | None) -> None:
        self.is_given = bool(given)
        self._most = given or min(MAX_HOSTED_REPLY_TOKENS, (context_tokens or 2**31) // 2)
        self.tokens = given or min(HOSTED_REPLY_TOKENS, self._most)

    def raise_above(self, sent: int) -> bool:
        """Leave more room than a request had, and tell whether that could be done."""
        self.tokens = min(self._most, max(self.tokens, 2 * sent))
        return self.tokens > sent

    def lower_to(self, most: int) -> None:
        """Never ask for more than this again."""
        self._most, self.tokens = min(self._most, most), min(self.tokens, most)
