def apply(text: str) -> str:
    """A private text stays marked as one."""
    return type(text)(text.lower())
