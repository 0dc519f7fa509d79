"""Shared boto3 clients, and their errors in plain words."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from headwater.model.errors import HeadwaterError, import_extra, suggest
from headwater.watch.api import Site, WatchError

_MAX_CONNECTIONS = 64
# The names are those of s3fs, so that one dict serves the watcher and the job that reads.
_SESSION_OPTIONS = {
    "key": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "token": "aws_session_token",
    "profile": "profile_name",
}
_OPTIONS = (*_SESSION_OPTIONS, "anon", "endpoint_url", "client_kwargs", "config_kwargs")
_REFUSED = re.compile(
    r"AccessDenied|Forbidden|40[13]|InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken"
    r"|InvalidToken|InvalidClientTokenId|UnrecognizedClient|AuthFailure|AllAccessDisabled"
)


def client(service: str, site: Site, options: Mapping[str, Any]) -> Any:
    """Return the one client for a service and its options. Clients are thread-safe."""
    key = ("aws", service, repr(sorted(options.items())))
    return site.shared(key, lambda: _connect(service, options))


def _connect(service: str, options: Mapping[str, Any]) -> Any:
    boto3 = import_extra("boto3", service, f"Watching {service.upper()}")
    from botocore import UNSIGNED
    from botocore.config import Config

    for name in options:
        if name not in _OPTIONS:
            raise WatchError(
                f"storage_options has {name!r}. It takes {', '.join(_OPTIONS)}."
                + suggest(name, _OPTIONS)
            )
    config = {
        "connect_timeout": 10,
        "retries": {"mode": "standard", "total_max_attempts": 2},
        "max_pool_connections": _MAX_CONNECTIONS,
        **({"signature_version": UNSIGNED} if options.get("anon") else {}),
        **options.get("config_kwargs", {}),
    }
    session = boto3.session.Session(
        **{theirs: options[ours] for ours, theirs in _SESSION_OPTIONS.items() if ours in options}
    )
    arguments = {"endpoint_url": options.get("endpoint_url"), **options.get("client_kwargs", {})}
    return session.client(service, config=Config(**config), **arguments)


def error_code(error: Exception) -> str:
    response = getattr(error, "response", None)
    return str(response.get("Error", {}).get("Code", "")) if isinstance(response, dict) else ""


@contextmanager
def explained(permission: str, resource: str) -> Iterator[None]:
    """Turn the errors of a call that needs `permission` into ones that name the fix."""
    try:
        yield
    except HeadwaterError:
        raise
    except Exception as error:
        code, kind = error_code(error), type(error).__name__
        if code == "NoSuchBucket":
            message = f"The bucket {resource} does not exist. Create it, or correct its name."
        elif "NonExistentQueue" in code or code == "QueueDoesNotExist":
            message = f"The queue {resource} does not exist. Create it, or correct queue_url."
        elif _REFUSED.match(code):
            message = (
                f"AWS refused the credentials ({code}). Check that they are current "
                f"and allow {permission} on {resource}."
            )
        elif kind in ("NoCredentialsError", "PartialCredentialsError"):
            message = (
                "There are no AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or give the machine a role."
            )
        elif kind == "NoRegionError":
            message = "No AWS region is set. Set AWS_DEFAULT_REGION."
        elif kind in ("EndpointConnectionError", "ConnectTimeoutError", "ReadTimeoutError"):
            message = f"{resource} cannot be reached. Check the network and AWS_ENDPOINT_URL."
        else:
            raise
        raise WatchError(message) from None
