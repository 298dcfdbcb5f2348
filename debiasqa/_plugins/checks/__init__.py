"""The rules for plugins, tested on a tiny model."""
