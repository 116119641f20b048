"""Trees of dataclasses and arrays as a versioned ZIP of JSON and `.npy` files: no pickle, no code."""

import dataclasses
import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable
from tokenize import TokenError
from typing import Any

import numpy as np

from kennfeld.core.errors import InputError
from kennfeld.core.version import __version__

FORMAT = 1
MAX_UNPACKED_BYTES = 2**31

# Metadata of a field that its class computes again, and that is therefore not stored.
RECOMPUTED = {"recomputed": True}

_MANIFEST = "manifest.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, TypeError, LookupError, AttributeError,
           RuntimeError, ArithmeticError, MemoryError, OSError, SyntaxError, TokenError)  # fmt: skip


def _array_name(content: bytes) -> str:
    return f"arrays/{hashlib.sha256(content).hexdigest()[:16]}.npy"


def pack(tree: Any) -> bytes:
    """The archive's bytes. Equal trees give equal bytes, and equal arrays are stored once."""
    members: dict[str, bytes] = {}

    def encode(node: Any) -> Any:
        if isinstance(node, np.ndarray):
            stream = io.BytesIO()
            np.save(stream, node, allow_pickle=False)
            members[name := _array_name(stream.getvalue())] = stream.getvalue()
            return {"array": name}
        if dataclasses.is_dataclass(node):
            stored = [f.name for f in dataclasses.fields(node) if f.metadata != RECOMPUTED]
            return {"type": type(node).__name__, "fields": {n: encode(getattr(node, n)) for n in stored}}
        if isinstance(node, dict):
            return {"entries": {key: encode(entry) for key, entry in node.items()}}
        if isinstance(node, tuple | list):
            return [encode(item) for item in node]
        return node.item() if isinstance(node, np.generic) else node

    manifest = {"format": FORMAT, "kennfeld": __version__, "content": encode(tree)}
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in {_MANIFEST: json.dumps(manifest, indent=1).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return stream.getvalue()


def unpack(content: bytes, classes: Iterable[type]) -> Any:
    """The tree again, with sequences as tuples. Only the given classes are ever constructed.

    A class whose fields have changed since a release translates the stored ones in `upgrade_stored`.
    """
    allowed = {kind.__name__: kind for kind in classes}

    def decode(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(decode(item) for item in node)
        if not isinstance(node, dict):
            return node
        if "entries" in node:
            return {key: decode(entry) for key, entry in node["entries"].items()}
        if "array" in node:
            if _array_name(stored := archive.read(node["array"])) != node["array"]:
                raise ValueError("an array was changed")
            return np.load(io.BytesIO(stored), allow_pickle=False)
        if node["type"] not in allowed:
            raise InputError(f'it holds a "{node["type"]}", which this version lacks; upgrade kennfeld')
        kind = allowed[node["type"]]
        fields = {name: decode(field) for name, field in node["fields"].items()}
        if hasattr(kind, "upgrade_stored"):
            fields = kind.upgrade_stored(fields)
        return kind(**fields)

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB, which is the limit"
                )
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT:
                raise InputError(f"it was written by kennfeld {manifest['kennfeld']}; upgrade to read it")
            return decode(manifest["content"])
    except InputError:
        raise
    except _DAMAGE:
        raise InputError("it is damaged, or was not written by kennfeld; use another copy") from None
