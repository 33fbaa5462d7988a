"""Finds the network error, if any, behind an exception of an HTTP client."""

import socket
import ssl
from http.client import HTTPException
from urllib.error import HTTPError, URLError

_NETWORK_ERROR_TYPES = (ConnectionError, TimeoutError, socket.gaierror, ssl.SSLError, HTTPException, URLError)
# Identified by package, because the clients' exceptions share no base class and some clients are optional.
_HTTP_CLIENT_PACKAGES = ("httpcore", "httpx", "requests", "urllib3")


def _list_exception_chain(error: BaseException | None) -> list[BaseException]:
    """Return `error` followed by its causes, with the root cause last."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _is_network_error(error: BaseException) -> bool:
    return isinstance(error, _NETWORK_ERROR_TYPES) or type(error).__module__.startswith(_HTTP_CLIENT_PACKAGES)


def get_http_status(error: BaseException) -> int | None:
    """Return the HTTP error status that caused `error`, or None."""
    for cause in _list_exception_chain(error):
        if isinstance(cause, HTTPError):
            return cause.code
        if (status := getattr(getattr(cause, "response", None), "status_code", None)) and status >= 400:
            return int(status)
    return None


def describe_network_error(error: BaseException) -> str | None:
    """Return the root cause of `error` as a clause, or None if `error` is not a network error."""
    if status := get_http_status(error):
        return f"the server returned HTTP status {status}"
    if causes := [cause for cause in _list_exception_chain(error) if _is_network_error(cause)]:
        first_line = str(causes[-1]).strip().partition("\n")[0].rstrip(".")
        type_name = type(causes[-1]).__name__
        return first_line if first_line.startswith(type_name) else f"{type_name}: {first_line}"
    return None
