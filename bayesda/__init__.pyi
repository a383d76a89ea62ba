from .errors import BayesdaError as BayesdaError
from .errors import BayesdaWarning as BayesdaWarning

__version__: str
from .data.examples import example as example
from .data.reading import read as read
from .data.table import Table as Table
from .dimensions.groups import PiGroup as PiGroup
from .dimensions.groups import PiGroups as PiGroups
from .dimensions.groups import pi_groups as pi_groups
from .models.correlation import Correlation as Correlation
from .models.law.specs import AdditivePowerLaw as AdditivePowerLaw
from .models.law.specs import PowerLaw as PowerLaw
from .models.law.specs import PowerLawMixture as PowerLawMixture
from .results.fit import Fit as Fit
from .results.fitting import fit as fit
from .results.law.terms import crossovers as crossovers
from .results.law.terms import membership as membership
from .results.law.terms import term_shares as term_shares
from .results.storage import load as load
from .studies.compare import Comparison as Comparison
from .studies.compare import compare as compare
from .display.comparison import plot_comparison as plot_comparison
from .display.fits import plot_fit as plot_fit
from .display.fits import plot_predictive_check as plot_predictive_check
from .display.terms import plot_terms as plot_terms
from .studies.check.verdict import DimensionCheck as DimensionCheck
from .studies.check.verdict import check_dimensions as check_dimensions
