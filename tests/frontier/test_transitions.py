"""The table of a fetch's states."""

import itertools

import pytest
from scrapy import Request
from scrapy.exceptions import DownloadTimeoutError, IgnoreRequest
from scrapy.http import Response

from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.fetch import NEXT, OUTCOMES, Event, Fetch, FetchDeferred, Skipped, State
from distcrawl.frontier.hosts import Host
from distcrawl.frontier.throttle import HostThrottle

URL = "http://a.test/"
VERDICTS = [Event.DUPLICATE, Event.SKIP, Event.FAIL, Event.PASS_ON]


class Slot:
    def __init__(self, valid=True):
        self.valid, self.calls = valid, []

    def is_valid(self):
        return self.valid

    def sent(self):
        self.calls.append("sent")

    def release(self, *, used, at=None):
        self.calls.append("used" if used else "unused")


def fetch_in(state, **slot):
    return Fetch(Request(URL), Host("a.test", 0, HostThrottle()), Slot(**slot), state=state)


def reachable_from(state):
    found = {state}
    while more := {after for each in found for after in NEXT[each].values()} - found:
        found |= more
    return found


def test_every_state_can_be_reached_and_can_finish():
    assert reachable_from(State.READY) == set(State)
    assert all(State.FINISHED in reachable_from(state) for state in State)


def test_an_event_that_is_not_listed_raises_and_changes_nothing():
    for state, event in itertools.product(State, Event):
        if event not in NEXT[state]:
            fetch = fetch_in(state)
            with pytest.raises(RuntimeError, match=f"is {state.name}, and cannot {event.name}"):
                fetch.report(event)
            assert fetch.state is state


def test_a_request_is_sent_once_and_does_not_finish_before_its_download_has_ended():
    downloading = {State.READY, State.CLEARED, State.SENT}
    assert {state for state in State if Event.SEND in NEXT[state]} == downloading - {State.SENT}
    assert {state for state in State if Event.ANSWER in NEXT[state]} == downloading
    assert not any(Event.FINISH in NEXT[state] for state in downloading)
    assert not any(reachable_from(state) & downloading for state in set(State) - downloading)


@pytest.mark.parametrize("later", VERDICTS)
def test_a_failure_stands_with_its_first_reason(later):
    fetch, first = fetch_in(State.ANSWERED), Reason(Code.NOT_KEPT, "first")
    fetch.report(Event.FAIL, first)
    fetch.report(later, Reason(Code.OTHER, "second"))
    assert (fetch.state, fetch.reason) == (State.FAILED, first)


@pytest.mark.parametrize("earlier", VERDICTS)
def test_a_failure_overrules_an_earlier_verdict(earlier):
    fetch = fetch_in(State.ANSWERED)
    fetch.report(earlier)
    fetch.report(Event.FAIL)
    assert fetch.state is State.FAILED


@pytest.mark.parametrize("state", [State.ABANDONED, State.DEFERRED])
def test_work_that_was_cut_short_never_gets_an_outcome(state):
    assert not reachable_from(state) & OUTCOMES.keys()


def test_nothing_is_cleared_or_sent_without_a_valid_slot():
    fetch = fetch_in(State.READY, valid=False)
    for step in (lambda: fetch.clear(0), fetch.send):
        with pytest.raises(FetchDeferred):
            step()
    assert (fetch.state, fetch.slot.calls) == (State.READY, [])


@pytest.mark.parametrize(
    ("before", "result", "after", "slot"),
    [
        (State.SENT, Response(URL), State.ANSWERED, "used"),
        (State.READY, Response(URL), State.ANSWERED, "unused"),  # From a cache.
        (State.SENT, Request(URL), State.PASSED_ON, "used"),
        (State.CLEARED, FetchDeferred(), State.DEFERRED, "unused"),
        (State.SENT, FetchDeferred(), State.DEFERRED, "used"),
        (State.READY, IgnoreRequest(), State.SKIPPED, "unused"),
        (State.SENT, Skipped(), State.SKIPPED, "used"),
        (State.SENT, IgnoreRequest(), State.FAILED, "used"),
        (State.CLEARED, DownloadTimeoutError(), State.FAILED, "used"),
    ],
)
def test_the_end_of_a_download_sets_the_state_and_releases_the_slot(before, result, after, slot):
    fetch = fetch_in(before)
    fetch.downloaded(result)
    assert (fetch.state, fetch.slot.calls) == (after, [slot])
