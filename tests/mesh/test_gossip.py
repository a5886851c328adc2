"""Only a server that was started with the secret is admitted to a cluster's gossip."""

import json
import time

from distcrawl.ops.launch.mesh.servers import gossip_pem
from tests.mesh.pcs import SECRET, Pcs, client, eventually, view_from
from tests.sites import page


def test_a_server_is_admitted_only_with_the_secret(nodes, serve, tmp_path):
    pcs = Pcs(nodes, [serve({"*": page()}).url("/")], CLUSTER_BUCKETS=4)
    node, plain, guesser, holder, _ = pcs.addresses
    pcs.start(0, "--stay").wait_for("The node stays")
    cluster = json.loads((pcs.folder(0) / "cluster.json").read_text())["cluster"]

    def meet(address, secret):
        """A server of the test's own asks to join. Gives its id."""
        (folder := tmp_path / str(address)).mkdir()
        options = {"bind": address.host, "bind-source-addr": address.host, "port": address.port}
        options |= {"requirepass": SECRET, "cluster-enabled": "yes"}
        if secret:
            (folder / "pem").write_bytes(gossip_pem(secret, cluster, "phrase"))
            # It trusts the node, so it is the node that must refuse.
            (folder / "ca").write_bytes(gossip_pem(SECRET, cluster, "phrase"))
            options |= {"tls-cluster": "yes", "cluster-port": address.port + 10_000}
            options |= {"tls-cert-file": "pem", "tls-key-file": "pem", "tls-ca-cert-file": "ca"}
            options |= {"tls-key-file-pass": "phrase", "cluster-announce-tls-port": address.port}
        words = [word for name, value in options.items() for word in (f"--{name}", value)]
        nodes.run(["redis-server", *words], cwd=folder).wait_for("Ready to accept")
        with client(address) as connection:
            connection.execute_command("CLUSTER", "MEET", *node)
        return view_from(address).own.id

    strangers = {meet(plain, None), meet(guesser, "a guess")}
    member = meet(holder, SECRET)
    eventually(lambda: member in view_from(node).servers, "the holder of the secret")
    time.sleep(1)
    assert strangers.isdisjoint(view_from(node).servers)
    assert [len(view_from(stranger).servers) for stranger in (plain, guesser)] == [1, 1]
    files = [path for path in pcs.folder(0).rglob("*") if path.is_file()]
    assert not [path for path in files if b"PRIVATE KEY" in path.read_bytes()]
