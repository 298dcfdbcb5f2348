"""A span model in torch, with its plugins and its device."""
