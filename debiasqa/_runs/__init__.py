"""Settings, identity, the run folder, and the one sequence that `run`, `evaluate` and `bench` share."""
