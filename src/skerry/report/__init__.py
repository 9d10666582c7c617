"""The report: one page that works offline, or the same page served live."""
