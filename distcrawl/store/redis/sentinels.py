"""Asking the sentinels which server is the primary."""

import asyncio
from typing import NamedTuple

from redis.exceptions import AuthenticationError, RedisError, ResponseError

from distcrawl.errors import CrawlError
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.redis.channel import Channel, paired
from distcrawl.store.redis.endpoint import Endpoint
from distcrawl.store.redis.troubles import explain

GRACE = 0.05  # How long the first answer waits for others, so that a dead sentinel costs little.


class View(NamedTuple):
    """What one sentinel believes."""

    epoch: int  # Grows with each failover.
    address: tuple[str, int]
    is_down: bool
    is_being_replaced: bool


class Sentinels:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._channels = [Channel(sentinel) for sentinel in endpoint.sentinels]

    async def primary(self) -> tuple[str, int]:
        """By the newest word. Raises StoreUnavailable while there is none to trust."""
        views = await self._views()
        newest = max(views)
        views = [view for view in views if view.epoch == newest.epoch]
        if all(view.is_down for view in views) or any(view.is_being_replaced for view in views):
            raise StoreUnavailable(
                f"The sentinels at {self._endpoint.location} have no working primary. "
                "Wait for the failover, or start the primary."
            )
        return newest.address

    async def _views(self) -> list[View]:
        asks = [asyncio.create_task(self._ask(channel)) for channel in self._channels]
        try:
            for ask in asyncio.as_completed(asks):
                if isinstance(await ask, View):
                    await asyncio.wait(asks, timeout=GRACE)
                    break
            answers = [ask.result() for ask in asks if ask.done()]
        finally:
            for ask in asks:
                ask.cancel()
            await asyncio.wait(asks)
        if views := [answer for answer in answers if isinstance(answer, View)]:
            return views
        errors = [answer for answer in answers if isinstance(answer, CrawlError)]
        raise min(errors, key=lambda error: isinstance(error, StoreUnavailable))

    async def _ask(self, channel: Channel) -> View | CrawlError:
        service, location = self._endpoint.service, channel.endpoint.location
        try:
            await channel.open()
            state, address = await channel.run(
                [("SENTINEL", "MASTER", service), ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)]
            )
        except AuthenticationError:
            return CrawlError(
                f"The sentinel at {location} refused the password. "
                "Give the right one in REDIS_URL, as ?sentinel_password=..., or none."
            )
        except ResponseError:
            return CrawlError(
                f"{location} is no sentinel that watches {service!r}. "
                "Check the ports and the service's name in REDIS_URL."
            )
        except (RedisError, OSError) as error:
            return explain(error, self._endpoint.location)
        finally:
            await channel.close()
        fields = paired(state)
        flags = fields[b"flags"].split(b",")
        # Late in a failover the address is the new primary's, while the state is the old one's.
        is_same = address == [fields[b"ip"], fields[b"port"]]
        return View(
            epoch=int(fields[b"config-epoch"]),
            address=(address[0].decode(), int(address[1])),
            is_down=is_same and b"s_down" in flags,
            is_being_replaced=is_same and b"failover_in_progress" in flags,
        )
