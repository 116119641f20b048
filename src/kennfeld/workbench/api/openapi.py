"""Prints the OpenAPI description of the routes, from which the front end's types are generated."""

import json
import sys
from pathlib import Path

from kennfeld.workbench.server import create_app

if __name__ == "__main__":
    json.dump(create_app(Path.cwd(), token="").openapi(), sys.stdout)
