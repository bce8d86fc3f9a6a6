"""Choose the proxy for a server from the system's settings, such as `HTTPS_PROXY`."""

import ipaddress
import urllib.request

import httpx

from kion_kit.errors import KionError


def proxy_for(server: httpx.URL) -> str | None:
    """The proxy's address, or None to connect directly.

    A server on this computer never goes through a proxy, which could not reach it and would
    see the token.
    """
    if _is_this_computer(server.host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(server.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(server.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def transport_through(proxy: str | None) -> httpx.HTTPTransport:
    # A proxy's address may hold a password, so no message repeats it.
    remedy = "To connect without the proxy, add the server's name to NO_PROXY."
    try:
        return httpx.HTTPTransport(proxy=proxy)
    except ImportError as error:
        raise KionError(
            "Your proxy settings, such as ALL_PROXY, name a SOCKS proxy. To use it, run: "
            f'pip install "httpx[socks]". {remedy}'
        ) from error
    except (ValueError, httpx.InvalidURL) as error:
        raise KionError(
            "The proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY cannot be used. Write it as "
            f"http://HOST:PORT or socks5://HOST:PORT. {remedy}"
        ) from error


def _is_this_computer(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
