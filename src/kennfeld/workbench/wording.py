"""Messages as the page shows them. The core words them for someone who edits the study file."""


def for_page(message: str) -> str:
    """The message in the page's terms."""
    return message
