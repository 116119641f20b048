"""Files that the page copies into the served folder."""

import secrets
from collections.abc import AsyncIterable, Iterable
from pathlib import Path

from kennfeld.core.errors import InputError
from kennfeld.workbench.root import KNOWN_ENDINGS, Root


class Uploads:
    """An upload replaces nothing, and is never a study or a program."""

    def __init__(self, root: Root) -> None:
        self._root = root
        # Those that no study was made of yet. The page may delete these, and no other files.
        self._unused: set[Path] = set()

    async def save(self, name: str, chunks: AsyncIterable[bytes], study: Path | None) -> Path:
        """Write a new file: beside the study that it is for, or else at the top of the folder."""
        if Path(name).suffix.lower() not in KNOWN_ENDINGS:
            raise InputError(
                f"{name} is no table, log or ECU dataset", remedy="copy other files into the folder yourself"
            )
        folder = study.parent if study else self._root.folder
        partial = self._root.unused(folder, name).with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as stream:
                async for chunk in chunks:
                    stream.write(chunk)
            path = self._root.unused(folder, name)  # only now, since a name may be taken meanwhile
            partial.rename(path)
        except OSError as error:
            raise InputError(f"{name} cannot be saved ({error.strerror})") from None
        finally:
            partial.unlink(missing_ok=True)
        if study is None:
            self._unused.add(path)
        return path

    def keep(self, names: Iterable[str]) -> None:
        """These files now belong to a study."""
        self._unused -= {self._root.path(name) for name in names}

    def discard(self, names: Iterable[str]) -> None:
        """Delete those among these files that were uploaded for a study which was then not made."""
        for path in self._unused & {self._root.path(name) for name in names}:
            self._unused.discard(path)
            path.unlink(missing_ok=True)
