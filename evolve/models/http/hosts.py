"""Telling the user's own machine and network from the internet."""

import socket
from functools import cache
from ipaddress import ip_address

_PRIVATE_DOMAINS = (".local", ".internal", ".lan", ".home.arpa", ".localdomain", ".svc")


def is_loopback(host: str) -> bool:
    """Whether a host name or an address stands for this machine."""
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"


@cache
def is_private(host: str) -> bool:
    """Whether a host is this machine, or has only addresses that the internet does not route."""
    try:
        return not ip_address(host).is_global
    except ValueError:
        if is_loopback(host) or "." not in host or host.rstrip(".").endswith(_PRIVATE_DOMAINS):
            return True
    try:
        return all(not ip_address(address[0]).is_global for *_, address in socket.getaddrinfo(host, None))
    except (OSError, ValueError):
        return False
