"""Redis's errors, translated into one line that names the cause and the remedy."""

from ssl import SSLCertVerificationError

from redis.exceptions import (
    AuthenticationError,
    AuthenticationWrongNumberOfArgsError,
    RedisError,
    ResponseError,
)

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import LeaseLost, StoreUnavailable

_STUCK = "is stuck in moving a slot. Finish the move, as with redis-cli --cluster fix"

# Errors that may go away, by their code.
_TEMPORARY = {
    "OOM": "is full. Raise its maxmemory, or free some memory",
    "MISCONF": "cannot write to its disk (MISCONF). Free some space there",
    "NOREPLICAS": "has fewer replicas than its min-replicas-to-write. Bring a replica back",
    "BUSY": "is busy with a long script. Wait, or end that with SCRIPT KILL",
    "NOSCRIPT": "has forgotten its scripts. They will be loaded again",
    "CLUSTERDOWN": "says that its cluster is down. Bring the missing servers back",
    "TRYAGAIN": _STUCK,
    "ASK": _STUCK,
    "MOVED": _STUCK,
    "LOADING": "is still loading its data. Wait for it",
    "READONLY": "is a read-only replica. Give REDIS_URL the primary, or the sentinels",
    "MASTERDOWN": "is a replica with no primary. Give REDIS_URL the primary, or the sentinels",
    "UNBLOCKED": "has stopped being the primary. Unless it is in a cluster or has sentinels, "
    "give REDIS_URL the new one",
}
_ABOUT_THE_ROLE = ("READONLY", "MASTERDOWN", "UNBLOCKED")
_WAIT_ON_REPLICA = "WAIT cannot be used with replica"


class ShardReplaced(LeaseLost, StoreUnavailable):
    """A shard restarted or failed over. No lost connection tells the user so; this does."""

    def __init__(self, location: str) -> None:
        super().__init__(f"A shard of Redis at {location} has restarted or failed over.")


def _code_of(error: RedisError) -> str | None:
    """Redis gives no code for a failover just before a WAIT. Treat it as one during the WAIT."""
    return "UNBLOCKED" if str(error).startswith(_WAIT_ON_REPLICA) else error.status_code


def is_temporary(refusal: ResponseError) -> bool:
    return _code_of(refusal) in _TEMPORARY


def keeps_connection(error: Exception) -> bool:
    """Return whether every reply was read, from a server that is still the right one."""
    return isinstance(error, ResponseError) and _code_of(error) not in _ABOUT_THE_ROLE


def explain(error: RedisError | OSError, location: str) -> CrawlError:
    subject = f"Redis at {location}"
    code = _code_of(error) if isinstance(error, RedisError) else None
    # Redis quotes the arguments of an unknown command, and those of AUTH are secret.
    detail = " ".join(str(error).partition(", with args")[0].split()).rstrip(".")
    if code in _TEMPORARY:
        return StoreUnavailable(f"{subject} {_TEMPORARY[code]}.")
    if isinstance(error, AuthenticationError | AuthenticationWrongNumberOfArgsError):
        return CrawlError(
            f"{subject} refused the user name or password. Give the right ones in REDIS_URL, as "
            "redis://user:password@host, or none if it asks for none."
        )
    if code == "NOPERM":
        return CrawlError(
            f"{subject} denies this user a command or key ({detail}). "
            "Give it the ACL rules ~distcrawl:* +@all -@dangerous +info."
        )
    if "non local key" in detail:  # A script emptied a key of a migrating slot, and went on.
        return StoreUnavailable(f"{subject} was moving a slot. Try again.")
    if isinstance(error, ResponseError):
        return CrawlError(f"{subject} refused a command ({detail}). Check REDIS_URL and its log.")
    if isinstance(untrusted := error.__context__, SSLCertVerificationError):
        return StoreUnavailable(
            f"{subject} has a certificate that is not trusted "
            f"({untrusted.verify_message.rstrip('.')}). Give REDIS_URL a host that it names, and "
            "its authority, as ?ssl_ca_certs=/path/ca.pem."
        )
    # A server that wants a client's certificate may only reset the connection.
    tls = ", with TLS, and whether it asks for ssl_certfile" * location.startswith("rediss")
    return StoreUnavailable(
        f"{subject} cannot be reached ({detail or 'no answer in time'}). "
        f"Check that it runs at that address{tls}."
    )
