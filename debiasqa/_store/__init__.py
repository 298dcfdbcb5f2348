"""Settings, identities and results: the only code that reads or writes a run folder. No torch."""
