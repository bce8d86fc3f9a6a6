"""Follow a contest's "Get started" page as a new student would, up to a scored entry.

    python tests/first_score.py ADDRESS INVITATION FOLDER [--system-site-packages]

It joins, creates a virtual environment in FOLDER, and pastes the page's commands into this
system's shell: sh, or cmd on Windows. It needs only the standard library, so any Python can run
it. The last line of its output is the entry, as JSON.
"""

import argparse
import json
import os
import re
import subprocess
import sysconfig
import venv
from html import unescape
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

NAME, PASSWORD = "student", "a long enough password"


def commands_on(html):
    return [unescape(command) for command in re.findall(r"<pre data-commands>(.*?)</pre>", html)]


def join(browser, invitation):
    html = browser.open(invitation).read().decode()
    form = dict(re.findall(r'<input type="hidden" name="(\w+)" value="(\w*)"', html))
    form |= dict(parse_qsl(urlsplit(invitation).query), name=NAME, password=PASSWORD)
    browser.open(invitation, urlencode(form).encode()).close()


def new_environment(folder, system_site_packages):
    """The variables of a shell in which a new virtual environment is active."""
    home = folder / "environment"
    venv.create(home, system_site_packages=system_site_packages, with_pip=True)
    scripts = sysconfig.get_path("scripts", "venv", {"base": str(home)})
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name != "PYTHONPATH" and not name.startswith("KION_")
    }
    return inherited | {
        "PATH": scripts + os.pathsep + os.environ["PATH"],
        "KION_CONFIG": str(folder / "config"),
        "KION_CACHE": str(folder / "cache"),
    }


def first_score(address, invitation, folder, system_site_packages=False):
    browser = build_opener(HTTPCookieProcessor(), ProxyHandler({}))
    join(browser, invitation)
    commands = commands_on(browser.open(f"{address}/start").read().decode())
    folder.mkdir(parents=True, exist_ok=True)
    variables = new_environment(folder, system_site_packages)
    for command in commands:
        print(">", ascii(command), flush=True)
        typed = f"{NAME}\n{PASSWORD}\n" if command.startswith("kion login") else ""
        subprocess.run(
            command, shell=True, cwd=folder, env=variables, input=typed.encode(), check=True
        )
    (entry,) = json.load(browser.open(f"{address}/api/submissions"))
    return entry


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("invitation")
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument(
        "--system-site-packages",
        action="store_true",
        help="Use this Python's libraries, so that pip downloads only kion-kit.",
    )
    print(json.dumps(first_score(**vars(parser.parse_args()))))
