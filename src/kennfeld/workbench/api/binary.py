"""Answers that are bytes: downloads, and columns of numbers."""

from fastapi import Response


class BinaryResponse(Response):
    """Bytes that no browser takes for a page or a script."""

    media_type = "application/octet-stream"
