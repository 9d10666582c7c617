"""The APIs that servers speak, and what they bill."""
