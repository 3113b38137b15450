"""What the environment says about the way to a server: its proxy, and whom to trust."""

import os
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies

import certifi
from yarl import URL

from nfrspec.api import InputError, Json, keep_secret


def proxy_for(url: URL) -> URL | None:
    """Only the variable that applies is read, so that a mistake in another stops nothing."""
    proxies = getproxies()
    kind = url.scheme if url.scheme in proxies else "all"
    exempt = ["localhost", "127.0.0.0/8", "::1", *proxies.get("no", "").replace(",", " ").split()]
    if kind not in proxies or any(_covers(entry.lower(), url) for entry in exempt):
        return None
    address = proxies[kind].strip()
    with suppress(ValueError):
        proxy = URL(address if "://" in address else f"http://{address}")
        keep_secret(proxy.password or "")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise InputError(
        f"{kind.upper()}_PROXY must be the address of an http:// or https:// proxy; "
        f"set {url.scheme.upper()}_PROXY to one, or add {url.host} to NO_PROXY"
    )


def _covers(entry: str, url: URL) -> bool:
    """An entry of NO_PROXY is `*`, a range of addresses, or a domain with or without a port."""
    host = url.host or ""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    domain = "." + entry.rpartition("://")[2].lstrip("*.")
    return entry == "*" or any(f".{name}".endswith(domain) for name in (host, f"{host}:{url.port}"))


def trusted() -> ssl.SSLContext:
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if folder and not file:
        return ssl.create_default_context(capath=folder)
    try:
        return ssl.create_default_context(cafile=file or certifi.where())
    except OSError as error:
        fault = "holds no certificate as PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"SSL_CERT_FILE names {file}: {fault}") from error


def httpx_settings(url: str) -> Json:
    """For a client of this address. Left to itself, httpx fails on variables that do not apply."""
    proxy = proxy_for(URL(url))
    secure = any(hop and hop.scheme == "https" for hop in (URL(url), proxy))
    verify = trusted() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return {"proxy": proxy and str(proxy), "verify": verify, "trust_env": False}


def way_to(url: str) -> str:
    """For the message that a server was not reached."""
    proxy = proxy_for(URL(url))
    return f" through the proxy {proxy.origin()}, which the environment names" if proxy else ""


def authorities() -> str:
    """Whom `trusted` trusts, for a message."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        if path := os.environ.get(name):
            return f"only the authorities in {name} ({path}) are trusted"
    return "to trust an authority of your own, name its certificate in SSL_CERT_FILE"
