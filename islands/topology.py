"""Which islands an island sends its migrants to. Island 0 is the hub of a star."""


def neighbours(topology: str, origin: int, count: int) -> list[int]:
    """The islands that receive this one's migrants."""
    everyone, hub = range(count), origin == 0
    destinations = {
        "ring": [origin + 1],
        "two-way-ring": [origin + 1, origin - 1],
        "complete": everyone,
        "star": everyone if hub else [0],
        "inward-star": [0],
        "outward-star": everyone if hub else [],
    }[topology]
    return sorted({destination % count for destination in destinations} - {origin})
