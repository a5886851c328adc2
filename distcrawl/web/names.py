"""Long sets of tag and class names, written compactly."""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())
