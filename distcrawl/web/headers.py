"""Reading Scrapy's headers as the dict that they are. Their own methods take ten times as long."""


def header(headers: dict[bytes, list[bytes]], name: bytes) -> bytes:
    """The last value, or an empty one. The name must be in title case, as in b"Etag"."""
    values = dict.get(headers, name)
    return values[-1] if values else b""
