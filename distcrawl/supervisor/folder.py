"""A supervisor's JOBDIR: node-1, node-2 and so on, and perhaps the private Redis's data.

Its own node.json names the crawl. There, `shared` means that the crawl lives on a Redis outside
the folder.
"""

from pathlib import Path

from distcrawl.job import Job


def node_folder(job: Job, number: int) -> Path:
    return job.folder / f"node-{number}"


def redis_folder(job: Job) -> Path:
    return job.folder / "redis"


def is_supervised(job: Job) -> bool:
    """Whether the folder keeps its own copy of a crawl in a private Redis, and not in SQLite."""
    has_nodes = node_folder(job, 1).is_dir()
    return (redis_folder(job) / "redis.log").exists() or (has_nodes and not job.store.exists())


def former_nodes(job: Job) -> set[str]:
    """The names of the nodes that have run here."""
    nodes = [Job(folder) for folder in job.folder.glob("node-*/")]
    for node in nodes:
        node.read_state()
    return {node.node for node in nodes}
