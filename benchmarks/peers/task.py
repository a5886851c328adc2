"""The task of every contestant.

Crawl the seeds' hosts with no delay, obey robots.txt, and write each page's URL, title and text
as JSON Lines. File names are relative to the working folder.
"""

from pathlib import Path

SEEDS = Path("seeds.txt")
RESULTS = Path("pages.jsonl")
CONCURRENCY = 256
CONCURRENCY_PER_HOST = 8
