"""Bayesian dimensional analysis: from a table with units to a law that holds in any units.

Names load on first use, so that importing the package (and ``bayesda --help``) is instant.
``__init__.pyi`` lists them.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
