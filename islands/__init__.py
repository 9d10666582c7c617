"""The population: which programs are kept, and which become parents."""
