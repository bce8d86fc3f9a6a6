"""Running the application: as a command's whole process, or beside other work in a thread."""

import json
import logging
import mimetypes
import os
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from kion_kit.errors import KionError
from kion_server.contest import Contest, course_of, open_folder
from kion_server.course import Course
from kion_server.organiser import recover
from kion_server.web.app import create_app

_WORKER_ARGUMENTS = "_KION_WORKER"


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise KionError(
            f"Cannot listen on {host}:{port}: {reason}. Choose another --port or --host."
        ) from error


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _use_standard_media_types() -> None:
    """Override the Windows registry, where `.js` can be text/plain, which browsers do not run."""
    for suffix, media_type in mimetypes.MimeTypes().types_map[True].items():
        mimetypes.add_type(media_type, suffix)


def _config(app: FastAPI | str, **options: Any) -> uvicorn.Config:
    # Uvicorn's own request log would print the secrets in links.
    return uvicorn.Config(
        app, access_log=False, log_level="warning", server_header=False, ws="none", **options
    )


@contextmanager
def running(contest: Contest | Course, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serve a lone contest or a course from a thread while the block runs. Yields the address."""
    _use_standard_media_types()
    with listen(host, port) as listener:
        server = uvicorn.Server(_config(create_app(contest)))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        address = address_of(listener)
        thread.start()
        try:
            while thread.is_alive() and not server.started:
                time.sleep(0.01)
            yield address
        finally:
            server.should_exit = True
            thread.join()


def _process_app(store: Contest | Course) -> FastAPI:
    """The application, with the settings that are a whole process's."""
    _use_standard_media_types()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("kion").setLevel(logging.INFO)
    # Bodies are spooled to temporary files, and /tmp is often memory.
    tempfile.tempdir = str(course_of(store).incoming)
    return create_app(store)


def worker_app() -> FastAPI:
    return _process_app(open_folder(*json.loads(os.environ[_WORKER_ARGUMENTS])))


def serve(
    store: Contest | Course,
    database_url: str | None,
    listener: socket.socket,
    workers: int,
    prefix: str,
    proxies: str,
) -> None:
    """Serve until Ctrl-C or SIGTERM, finishing the requests under way."""
    options = {"root_path": prefix, "forwarded_allow_ips": proxies, "timeout_graceful_shutdown": 60}
    with suppress(KeyboardInterrupt):
        if workers == 1:
            uvicorn.Server(_config(_process_app(store), **options)).run([listener])
        else:
            # Here a failure is one message; in the workers it would be one for each restart.
            recover(course_of(store))
            os.environ[_WORKER_ARGUMENTS] = json.dumps([str(store.folder), database_url])
            config = _config(f"{__name__}:worker_app", factory=True, workers=workers, **options)
            Multiprocess(config, sockets=[listener]).run()
