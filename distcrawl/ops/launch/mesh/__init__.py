"""`distcrawl node`: equal machines whose own Redis servers form the cluster that holds a crawl."""
