"""The torch model. `forward.py` calls the plugins' hooks."""
