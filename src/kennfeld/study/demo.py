"""The bundled studies: each is a folder under `demos`, with a `study.toml` and what that needs."""

import tomllib
from pathlib import Path

from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.files import read_bytes, write_atomically

MAIN_STUDY = "study.toml"

_DEMOS = Path(__file__).parent / "demos"


def demo_titles() -> dict[str, str]:
    """Each demo's title, by its name."""
    studies = sorted(_DEMOS.glob(f"*/{MAIN_STUDY}"))
    return {study.parent.name: tomllib.loads(study.read_text("utf-8"))["title"] for study in studies}


def copy_demo(name: str, out: Path) -> list[tuple[Path, Path]]:
    """Copy a demo into `out`. Returns each of its studies (`study*.toml`) with the folder for its results."""
    known = demo_titles()
    if name not in known:
        raise InputError(f'there is no demo "{name}"', remedy=suggestion(name, known))
    folder = _DEMOS / name
    files = [file for file in sorted(folder.rglob("*")) if file.is_file() and file.suffix != ".pyc"]
    copies = {out / file.relative_to(folder): file.read_bytes() for file in files}
    for copy, content in copies.items():
        if copy.exists() and read_bytes(copy) != content:
            raise InputError(
                f"{copy} differs from the demo's",
                remedy="run it with `kennfeld run`, or choose another --out",
            )
    for copy, content in copies.items():
        write_atomically(copy, content)
    further = [copy for copy in copies if copy.match("study?*.toml")]
    return [(study, demo_results_folder(study)) for study in [out / MAIN_STUDY, *further]]


def demo_results_folder(study: Path) -> Path:
    """Where `kennfeld demo` puts the results of a study file of this name."""
    if study.name == MAIN_STUDY:
        return study.parent
    return study.with_name(study.stem)
