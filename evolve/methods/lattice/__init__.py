"""EvoLattice: the versions of several evolve blocks are recombined."""
