"""Find and remove answer-position bias in extractive question answering.

The public interface is the names in `__init__.pyi`, `debiasqa.hookspecs` and `debiasqa.testing`. Anything
under a name that starts with an underscore is private. Names load on first use, so importing this is quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
