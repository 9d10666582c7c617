"""Small methods that any strategy can switch on: repair, lessons, evolved prompts, new directions, constant tuning."""
