"""The names of what `skerry explain` writes in a run's folder."""

FOLDER, RESULT, SMALLER = "explain", "explanation.json", "smaller"
