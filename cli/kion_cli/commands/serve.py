"""`kion serve`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

AnyFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A competition folder or a course.")]
DatabaseUrl = Annotated[
    str | None,
    typer.Option(
        envvar="KION_DATABASE_URL",
        help="postgresql://USER:PASSWORD@HOST/NAME. Default: SQLite in DIR/server.",
    ),
]


def serve(
    folder: AnyFolder,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port; 0 takes a free one.")
    ] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Server processes.")] = 1,
    database_url: DatabaseUrl = None,
    site: Annotated[
        str, typer.Option(help="The address behind a proxy, such as https://example.org/contest.")
    ] = "",
    proxies: Annotated[
        str, typer.Option(help="Addresses whose X-Forwarded headers are trusted, with commas.")
    ] = "127.0.0.1,::1",
    link: Annotated[
        bool, typer.Option(help="Print a one-time link to the organiser's page.")
    ] = True,
) -> None:
    """Host a competition or a course: accounts, uploads, leaderboards and the organiser's page."""
    from kion_server import serving
    from kion_server.contest import open_folder, served_course
    from kion_server.organiser import organiser_of

    site = site.rstrip("/")
    if not (parts := re.fullmatch(r"(?:https?://[^/\s]+([\w./~-]*))?", site, re.ASCII)):
        raise typer.BadParameter("Write it like https://example.org/contest.", param_hint="--site")
    with open_folder(folder, database_url) as store, serving.listen(host, port) as listener:
        address = serving.address_of(listener)
        served_course(store).record_site(site or address)
        print(f"Serving at {address}", flush=True)
        if link:
            path = organiser_of(store, "kion serve").sign_in_link()
            print(f"Organiser's page (the link works once): {site or address}{path}", flush=True)
        print("Ctrl-C stops the server.", file=sys.stderr)
        serving.serve(store, database_url, listener, workers, parts[1] or "", proxies)
