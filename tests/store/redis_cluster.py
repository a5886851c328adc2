"""A Redis Cluster of one server, which refuses calls that span slots."""

from contextlib import contextmanager

from tests.servers import RedisServer, free_port, wait_until


@contextmanager
def one_node_cluster(folder):
    with RedisServer(folder, "--cluster-enabled", "yes", "--cluster-port", free_port()) as server:
        client = server.client()
        client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        wait_until(lambda: client.cluster("INFO")["cluster_state"] == "ok", "the cluster")
        yield server
