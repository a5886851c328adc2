"""What the folders of a crawl tell: an HTML report, and the links between hosts or peers."""
