"""`python -m kennfeld`."""

import sys

from kennfeld.cli import main

sys.exit(main())
