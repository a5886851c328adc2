import random

import pytest

from tests.crash.chaos import Report, run_round


@pytest.mark.parametrize(
    ("mode", "faults"),
    [
        ("embedded", ["after add", "within sync", "after sync", "after ack", "freeze"]),
        (
            "redis",
            ["lose_tail", "spoil_responses", "after add", "cut_cable", "fill_redis", "within sync"],
        ),
        ("one-site", ["freeze", "after sync", "kill"]),
        ("sentinel", ["fail_over", "restart_host", "kill"]),
        ("cluster", ["reshard", "fail_data_shard", "fail_control_shard"]),
    ],
)
def test_no_fault_loses_a_page_or_shortens_a_gap(tmp_path, mode, faults):
    report = Report()
    run_round(tmp_path, mode, faults, random.Random(1), report)
    assert report.faults.total() >= 2


def test_no_trouble_of_the_web_loses_a_page_or_shortens_a_gap(tmp_path):
    report = Report()
    faults = ["spoil_responses", "hang_hosts", "restart_host", "limit_rate", "outage"]
    run_round(tmp_path, "embedded", faults, random.Random(1), report)
    assert report.troubles_met.keys() == {"limit", "spoil", "hang", "down"}
