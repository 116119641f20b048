import os
import subprocess
import sys

PROGRAM = """
from kennfeld.core.compiled import keep_compiled_code
keep_compiled_code()
import jax
print(jax.jit(lambda x: 3 * x + 1)(2))
"""


def test_damaged_compiled_code_is_compiled_again_without_a_word(tmp_path):
    environment = os.environ | {
        "JAX_ENABLE_COMPILATION_CACHE": "true",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PLATFORMS": "cpu",
    }

    def run():
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, check=True
        )
        return done.stdout.strip(), done.stderr

    assert run() == (b"7", b"")
    (entry,) = tmp_path.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:40])
    assert run() == (b"7", b"")
