"""The plugin interface, and finding, checking and composing plugins."""
