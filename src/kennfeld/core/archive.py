"""Trees of dataclasses and arrays as a versioned ZIP of JSON and `.npy` files: no pickle, no code.

`manifest.json` holds the format's number, the version that wrote it, and the tree as `content`:

    a dataclass   {"tag": its tag in `core.stored`, "fields": {...}}
    a dict        {"entries": {...}}
    an array      {"array": the name of a member, which is a hash of its bytes}
    a sequence    [...]

Format 1 differs in one thing: a dataclass has its Python class name as "type", in place of a tag.
"""

import dataclasses
import hashlib
import io
import json
import zipfile
import zlib
from tokenize import TokenError
from typing import Any

import numpy as np

from kennfeld.core.errors import InputError
from kennfeld.core.stored import stored_fields, stored_type, tag_of
from kennfeld.core.version import __version__

FORMAT = 2
MAX_UNPACKED_BYTES = 2**31

_MANIFEST = "manifest.json"

# What the readers of ZIP, JSON and `.npy`, and the stored classes, raise on bytes that make no sense.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


def pack(tree: Any) -> bytes:
    """The archive's bytes. Equal trees give equal bytes, and equal arrays are stored once."""
    arrays: dict[str, bytes] = {}
    manifest = {"format": FORMAT, "kennfeld": __version__, "content": _encode(tree, arrays)}
    members = {_MANIFEST: json.dumps(manifest, indent=1).encode(), **arrays}
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return stream.getvalue()


def unpack(content: bytes) -> Any:
    """The tree again, with sequences as tuples. Only registered types are ever constructed."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _decode(_read_content(archive), archive)
    except InputError:
        raise
    except _DAMAGE:
        raise InputError("it is damaged, or was not written by kennfeld", remedy="use another copy") from None


def _encode(node: Any, arrays: dict[str, bytes]) -> Any:
    """The node as JSON data. The bytes of its arrays are added to `arrays`."""
    if isinstance(node, np.ndarray):
        stream = io.BytesIO()
        np.save(stream, node, allow_pickle=False)
        content = stream.getvalue()
        name = _array_name(content)
        arrays[name] = content
        return {"array": name}
    if dataclasses.is_dataclass(node):
        fields = {name: _encode(value, arrays) for name, value in stored_fields(node).items()}
        return {"tag": tag_of(type(node)), "fields": fields}
    if isinstance(node, dict):
        return {"entries": {key: _encode(value, arrays) for key, value in node.items()}}
    if isinstance(node, tuple | list):
        return [_encode(item, arrays) for item in node]
    if isinstance(node, np.generic):
        return node.item()
    return node


def _decode(node: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(node, list):
        return tuple(_decode(item, archive) for item in node)
    if not isinstance(node, dict):
        return node
    if "entries" in node:
        return {key: _decode(value, archive) for key, value in node["entries"].items()}
    if "array" in node:
        content = archive.read(node["array"])
        if _array_name(content) != node["array"]:
            raise ValueError("an array was changed")
        return np.load(io.BytesIO(content), allow_pickle=False)
    kind = stored_type(node["tag"])
    return kind.build({name: _decode(value, archive) for name, value in node["fields"].items()})


def _array_name(content: bytes) -> str:
    return f"arrays/{hashlib.sha256(content).hexdigest()[:16]}.npy"


def _read_content(archive: zipfile.ZipFile) -> Any:
    """The manifest's tree, in the present format."""
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB, which is the limit")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] > FORMAT:
        raise InputError(f"it was written by kennfeld {manifest['kennfeld']}", remedy="upgrade to read it")
    if manifest["format"] == 1:
        return _from_format_1(manifest["content"])
    return manifest["content"]


def _from_format_1(node: Any) -> Any:
    """The same tree with tags for class names. A name that is not ours, a user's class, is its own tag."""
    if isinstance(node, list):
        return [_from_format_1(item) for item in node]
    if not isinstance(node, dict) or "array" in node:
        return node
    if "entries" in node:
        return {"entries": {key: _from_format_1(value) for key, value in node["entries"].items()}}
    return {
        "tag": FORMAT_1_TAGS.get(node["type"], node["type"]),
        "fields": {name: _from_format_1(value) for name, value in node["fields"].items()},
    }


# The class names in models of format 1. They describe existing files, so they stay when a class is renamed.
FORMAT_1_TAGS = {
    "Adaptation": "combustion.adaptation",
    "Architecture": "network.architecture",
    "Blend": "blend",
    "Boundary": "boundary",
    "BurnAngle": "combustion.burn_angle",
    "Channel": "channel",
    "ChargeFlow": "combustion.charge_flow",
    "CircuitSystem": "thermal.circuit",
    "Coding": "dynamic.coding",
    "CombustionModel": "combustion.model",
    "CommandLaw": "dynamic.command_law",
    "Convolutions": "dynamic.tcn",
    "Corrected": "combustion.corrected",
    "Correction": "thermal.flow_correction",
    "Correlation": "combustion.correlation",
    "Covariance": "gp.covariance",
    "Coverage": "region.coverage",
    "Derivation": "derivation",
    "Doubted": "outlier_inflated",
    "DynamicModel": "dynamic.model",
    "ErrorCurve": "dynamic.error_curve",
    "Estimator": "combustion.estimator",
    "Evidence": "region.evidence",
    "Expression": "formula",
    "FedNetwork": "combustion.network",
    "FittedTable": "tables.table",
    "Intake": "combustion.intake",
    "Kriging": "gp.posterior",
    "LatentProcess": "gp.latent",
    "Lookups": "tables.formula",
    "Model": "model",
    "Monomials": "polynomial",
    "Network": "network",
    "Neurons": "gmdh",
    "Onset": "gp.onset",
    "PhysicsPlusResidual": "thermal.residual",
    "PlanConstraint": "region.plan_constraint",
    "Preprocessing": "preprocessing",
    "RadialBasis": "rbf",
    "Recurrences": "dynamic.convlstm",
    "Response": "response",
    "Sampling": "dynamic.sampling",
    "SearchLog": "network.search_log",
    "Sensors": "combustion.sensors",
    "SigmaCorrection": "sigma_correction",
    "Stage": "combustion.stage",
    "Trained": "network.training_state",
    "Transform": "transform",
    "Voids": "region.voids",
    "Window": "dynamic.window",
}
