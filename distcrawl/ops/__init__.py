"""What operators do to a crawl: steer it, report on it and launch its nodes."""
