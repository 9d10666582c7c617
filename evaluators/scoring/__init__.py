"""From single evaluations to a score that can be believed: noise, timing and verdicts."""
