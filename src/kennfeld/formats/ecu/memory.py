"""Memory images of an ECU, as Intel HEX or Motorola S-records. They are read, and never written."""

from bisect import bisect_right
from dataclasses import dataclass

from kennfeld.core.errors import InputError
from kennfeld.formats.ecu.encodings import CTRL_Z

_END_OF_INTEL_HEX = ":00000001FF"


@dataclass(frozen=True, kw_only=True)
class Memory:
    """The stretches of memory that an image holds.

    Attributes:
        source: The file's name.
        starts: The first address of each stretch, rising.
        contents: The bytes of each.
    """

    source: str
    starts: list[int]
    contents: list[bytes]

    def holds(self, address: int, size: int) -> bool:
        """Are all these bytes in the image?"""
        at = bisect_right(self.starts, address) - 1
        return at >= 0 and address + size <= self.starts[at] + len(self.contents[at])

    def read(self, address: int, size: int) -> bytes:
        """These bytes. A gap in the image is an error, and is never filled."""
        if not self.holds(address, size):
            raise InputError(
                f"its addresses {address:#x} to {address + size - 1:#x} are not all in the image",
                value=address,
                remedy="use the whole image, and the A2L of its software version",
            )
        at = bisect_right(self.starts, address) - 1
        offset = address - self.starts[at]
        return self.contents[at][offset : offset + size]


def read_memory(content: bytes, source: str) -> Memory:
    """Read an image in either format. The checksum of every line is checked."""
    import bincopy

    lines = content.decode("utf-8-sig", errors="replace").replace(CTRL_Z, "").split()
    if not lines or not lines[0].startswith((":", "S")):
        raise InputError("it is neither Intel HEX nor S-records", place=source, remedy="export it again")
    image = bincopy.BinFile()
    try:
        if lines[0].startswith(":"):
            image.add_ihex("\n".join(lines))
        else:
            image.add_srec("\n".join(lines))
    except bincopy.AddDataError:
        raise InputError("it holds an address twice", place=source, remedy="export it again") from None
    except (bincopy.Error, ValueError) as error:
        raise InputError(
            f"it is damaged ({str(error)[:200]})", place=source, remedy="export it again"
        ) from None
    if lines[0].startswith(":") and lines[-1].upper() != _END_OF_INTEL_HEX:
        raise InputError("it has no end record, so it is cut short", place=source, remedy="export it again")

    starts: list[int] = []
    contents: list[bytearray] = []
    for segment in image.segments:
        if starts and starts[-1] + len(contents[-1]) == segment.minimum_address:
            contents[-1] += segment.data
        else:
            starts.append(segment.minimum_address)
            contents.append(bytearray(segment.data))
    return Memory(source=source, starts=starts, contents=[bytes(part) for part in contents])
