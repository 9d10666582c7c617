"""Problems that edit a repository, and are scored by its own commands."""
