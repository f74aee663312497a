"""Host names and addresses that are valid only on a private network."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path

Name = str | IPv4Address | IPv6Address

# No public registry delegates a name under any of these.
_SUFFIXES = ("local", "lan", "home", "home.arpa", "internal", "localdomain")
DOMAINS = (*_SUFFIXES, "localhost")
_IPV4 = "10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16"
NETWORKS = tuple(map(ip_network, (*_IPV4.split(), "::1/128", "fc00::/7")))


def parse_host(host: str) -> Name:
    try:
        return ip_address(host)
    except ValueError:
        return host.lower().rstrip(".")


def is_local(name: Name) -> bool:
    if not isinstance(name, str):
        return any(name in network for network in NETWORKS)
    well_formed = re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*", name, re.ASCII)
    return bool(well_formed) and any(f".{name}".endswith(f".{domain}") for domain in DOMAINS)


def get_mdns_name() -> str:
    return f"{socket.gethostname().partition('.')[0]}.local"


def get_local_names(host: str) -> set[Name]:
    """Return the local names under which a server that listens on `host` can be reached now."""
    full_name = socket.gethostname()
    short_name = full_name.partition(".")[0]
    hosts = [
        "localhost",
        "127.0.0.1",
        "::1",
        host,
        full_name,
        *(f"{short_name}.{s}" for s in _SUFFIXES),
    ]
    names = set(map(parse_host, hosts))
    with suppress(OSError):  # Only Linux has these files.
        if host == "0.0.0.0":
            routes = Path("/proc/net/fib_trie").read_text()
            names.update(map(ip_address, re.findall(r"([\d.]+)\n\s+/32 host LOCAL", routes)))
        elif host == "::":
            lines = Path("/proc/net/if_inet6").read_text().splitlines()
            names.update(IPv6Address(int(line[:32], 16)) for line in lines)
    return set(filter(is_local, names))
