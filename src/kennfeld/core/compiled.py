"""JAX's compiled code, kept between runs."""

import os
import sys
import warnings

MAX_CACHE_BYTES = 500_000_000


def keep_compiled_code() -> None:
    """Have JAX keep it in the user's cache folder. Only a command does this, and before JAX is imported."""
    from platformdirs import user_cache_path

    # Newer Pythons compress an entry in another way, under the same name.
    folder = user_cache_path("kennfeld") / "compiled-{}.{}".format(*sys.version_info)
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MAX_CACHE_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    # JAX compiles again when an entry is damaged or cannot be stored, so the user has nothing to do.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
