"""Other people's text."""


def printable(text: str) -> str:
    """One line with no control characters, which could steer a terminal or break a table or a page."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)
