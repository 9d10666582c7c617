"""What vouches for a change, as a summary, the report and `skerry check` show it."""
