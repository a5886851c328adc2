"""The error that users see."""


class CrawlError(Exception):
    """The job cannot be done. The message is one line that names cause and remedy."""
