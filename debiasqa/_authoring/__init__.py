"""For authors of plugins: the scaffold, and the rules that are checked on a tiny model."""
