"""The agent operator. It lies above `evolve`, because it copies repositories and watches process trees."""
