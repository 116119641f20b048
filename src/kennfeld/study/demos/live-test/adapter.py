"""An adapter between kennfeld and a bench. This one drives a virtual engine; copy it for a real one.

kennfeld calls `apply` as `function = "adapter.py:apply"`. Run as a program, this file serves the same
requests as lines of JSON, for `command = ["python", "adapter.py"]`.
"""

import itertools
import json
import sys
from typing import Any

from kennfeld.engines import Bench, load

# The bundled engine is the earlier one. This variant has more compression and a faster flame.
ENGINE = load("si").with_constants({"cylinder.compression_ratio": 12, "flame.duration_deg": 58})
CHANNELS = ("bsfc", "knock", "exhaust_temp", "cov_imep")

seeds = itertools.count()


def apply(settings: dict[str, float], purpose: str) -> dict[str, Any]:
    """Set the engine, wait, and return its readings.

    For the purpose "step", wait until the protected channels have settled, and return at least those.
    For "run", wait for a steady state, and return the averages of all channels.
    For "safe", go to these settings at once.
    """
    point = {name: [value] for name, value in settings.items()}
    measurement = ENGINE.measure(point, Bench(noise=1), seed=next(seeds))
    if measurement.failures:
        return {"aborted": measurement.failures[0].cause}
    data = measurement.data
    readings = {data.channel(name).header: float(data[name][0]) for name in CHANNELS}
    return readings | {"origin": "simulated"}  # a real bench says "measured"


def serve() -> None:
    """Answer requests until the input ends, and leave the engine safe however that happens."""
    start = None
    try:
        for line in sys.stdin:
            settings = json.loads(line)
            number = settings.pop("request")
            purpose = settings.pop("purpose")
            if start is None:  # the first request is always for the safe settings
                start = settings
            reply = {"request": number, **apply(settings, purpose)}
            sys.stdout.write(json.dumps(reply) + "\n")
            sys.stdout.flush()
    finally:
        # If kennfeld is killed, either the input ends or writing the reply raises an error.
        if start is not None:
            apply(start, "safe")


if __name__ == "__main__":
    serve()
