from .errors import BayesdaError as BayesdaError
from .errors import BayesdaWarning as BayesdaWarning

__version__: str
