"""CoBA-RL: sharing the rollouts among parents by how often each one's children are gains."""
