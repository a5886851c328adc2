"""s3://bucket/prefix, through botocore, which finds the server and the login as AWS's tools do."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO
from urllib.parse import urlsplit

import botocore.session
from botocore import exceptions
from botocore.config import Config

from distcrawl.store.results.objects import ObjectsUnavailable

_CONFIG = Config(
    connect_timeout=5,
    read_timeout=30,
    retries={"mode": "standard", "total_max_attempts": 3},
    # Many servers other than AWS's refuse the newer checksums, or store their framing.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
_LOGIN = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_NO_LOGIN = (exceptions.NoCredentialsError, exceptions.PartialCredentialsError)
_NO_ANSWER = (exceptions.ConnectionError, exceptions.HTTPClientError)
_CUT_SHORT = (exceptions.ResponseStreamingError, exceptions.IncompleteReadError)
_PAUSES = (0.2, 1.0)
_WRONG_REGION = ("PermanentRedirect", "AuthorizationHeaderMalformed")


class S3Objects:
    def __init__(self, url: str) -> None:
        # At DEBUG it logs each request's headers, which hold the login.
        logging.getLogger("botocore").setLevel(logging.WARNING)
        self.url = url
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._server = "S3"
        with self._errors():
            self._client = _connect()
        self._server = urlsplit(self._client.meta.endpoint_url).netloc.rpartition("@")[2]

    def put(self, name: str, content: BinaryIO) -> None:
        with self._errors():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=content)

    def get(self, name: str) -> bytes | None:
        with self._errors():
            for pause in _PAUSES:  # botocore repeats a request, but not a body that is cut short.
                with suppress(*_CUT_SHORT):
                    return self._get(name)
                time.sleep(pause)
            return self._get(name)

    def _get(self, name: str) -> bytes | None:
        try:
            found = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)
        except self._client.exceptions.NoSuchKey:
            return None
        return bytes(found["Body"].read())

    def names(self, prefix: str) -> list[str]:
        with self._errors():
            listing = self._client.get_paginator("list_objects_v2")
            pages = listing.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix)
            keys = (each["Key"] for page in pages for each in page.get("Contents", ()))
            return sorted(key.removeprefix(self._prefix) for key in keys)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.BotoCoreError, exceptions.ClientError, ValueError, OSError) as error:
            raise ObjectsUnavailable(f"Cannot use {self.url}: {self._explain(error)}") from None

    def _explain(self, error: Exception) -> str:
        """An error's own text is never shown, since it may repeat the login."""
        server, kind = self._server, type(error).__name__
        if isinstance(error, _NO_LOGIN):
            return f"there is no login. Set {_LOGIN}."
        if isinstance(error, exceptions.ProfileNotFound):
            return "there is no such profile. Check AWS_PROFILE."
        if isinstance(error, exceptions.SSLError):
            return f"TLS to {server} failed. Check AWS_ENDPOINT_URL, or set AWS_CA_BUNDLE."
        if isinstance(error, _NO_ANSWER):
            return f"{server} does not answer ({kind}). Check the server and AWS_ENDPOINT_URL."
        if not isinstance(error, exceptions.ClientError):
            return (
                f"{kind}. Check the bucket's name, the AWS_* variables, "
                "and that AWS_ENDPOINT_URL begins with http:// or https://."
            )
        code = error.response.get("Error", {}).get("Code", "")[:40]
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        if code == "NoSuchBucket":
            return f"{server} has no bucket {self._bucket}. Create it, or correct the URL."
        if code in _WRONG_REGION:
            return f"the bucket is in another region ({code}). Set AWS_REGION."
        if status in (401, 403) or code.endswith("Token"):
            return (
                f"{server} refuses the login ({code}). Check {_LOGIN}, "
                "and that they may list, read and write there."
            )
        return f"{server} answers {status} ({code}). Check the server and AWS_ENDPOINT_URL."


def _connect() -> Any:
    session = botocore.session.get_session()
    has_endpoint = os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
    if has_endpoint and "AWS_EC2_METADATA_DISABLED" not in os.environ:
        # An EC2 machine's role is for AWS, so it is neither looked up nor sent to another server.
        session.get_component("credential_provider").remove("iam-role")
    return session.create_client("s3", region_name=os.getenv("AWS_REGION") or None, config=_CONFIG)
