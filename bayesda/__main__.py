"""Run the command line as ``python -m bayesda``."""

import sys

from bayesda.cli import main

if __name__ == "__main__":
    sys.exit(main())
