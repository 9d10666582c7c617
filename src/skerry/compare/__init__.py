"""Arms over seeds at an equal budget, and what the differences are worth."""
