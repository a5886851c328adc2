"""Scrapy's signals, at next to no cost where nobody listens. A page sends about ten."""

from typing import Any

from pydispatch import dispatcher  # type: ignore[import-untyped]
from scrapy import signals
from scrapy.extensions.corestats import CoreStats
from scrapy.signalmanager import SignalManager

Answers = list[tuple[Any, Any]]


class QuickSignals(SignalManager):
    """Receivers are kept by pydispatch, so those connected to an earlier manager stay."""

    def send_catch_log(self, signal: Any, **kwargs: Any) -> Answers:
        answers = self._shortcut(signal, kwargs)
        return super().send_catch_log(signal, **kwargs) if answers is None else answers

    async def send_catch_log_async(self, signal: Any, **kwargs: Any) -> Answers:
        answers = self._shortcut(signal, kwargs)
        return await super().send_catch_log_async(signal, **kwargs) if answers is None else answers

    def _shortcut(self, signal: Any, kwargs: dict[str, Any]) -> Answers | None:
        """None unless the signal has no receiver, or one that just counts it."""
        own = dispatcher.connections.get(id(self.sender), {})
        hears_any = dispatcher.Any in own or id(dispatcher.Any) in dispatcher.connections
        if hears_any or "sender" in kwargs:
            return None
        if not (references := own.get(signal)):
            return []
        match list(dispatcher.liveReceivers(references)):
            case [count] if type(getattr(count, "__self__", None)) is CoreStats:
                if signal is signals.item_scraped:
                    return [(count, count(kwargs.get("item"), kwargs.get("spider")))]
                if signal is signals.response_received:
                    return [(count, count(kwargs.get("spider")))]
        return None
