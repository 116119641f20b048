"""JAX's compiled code, kept between runs."""

import os

_MOST_BYTES = 500_000_000


def keep_compiled_code() -> None:
    """Have JAX keep it in the user's cache folder. Only a command does this, and before JAX is imported."""
    from platformdirs import user_cache_path

    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("kennfeld") / "compiled"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
