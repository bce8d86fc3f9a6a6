"""Run a docs page's code in the current folder, as a reader would: `guides.py PAGE...`.

- `sh` blocks run in bash, or on Windows line by line in cmd. `kion serve` runs in the background.
  YOUR_TOKEN stands for the token that the latest `kion admin add-team` printed.
- `python` blocks run at the end, in one interpreter.
- A block with `title="name.csv"`, or whose first line is `# name.py` or `# name.toml`, is saved as
  that file.
- Any other block, such as `bash` or `text`, is for people alone.
"""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.M | re.S)
RUNS_ALONE = re.compile(r"^(kion (?:serve|admin add-team) .*)\n", re.M)


class Terminal:
    """Runs commands in a folder, and keeps everything that they print."""

    def __init__(self, folder, transcript):
        self.folder, self.transcript, self.processes = folder, transcript, []
        # On Windows, processes that each had their own handle would overwrite each other's lines.
        self.output = transcript.open("ab")
        self.variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "KION_CONFIG": str(Path(folder, "config").resolve()),
            "PYTHONUNBUFFERED": "1",
        }

    def printed(self):
        return self.transcript.read_text(encoding="locale", errors="replace")

    def start(self, command):
        """A string goes to the system's shell, and a list is a program with its arguments."""
        if isinstance(command, str) and sys.platform != "win32":
            command = ["bash", "-euo", "pipefail", "-c", command]
        process = psutil.Popen(
            command,
            shell=isinstance(command, str),
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=self.output,
        )
        self.processes.append(process)
        return process

    def run(self, command):
        if code := self.start(command).wait(1800):
            raise RuntimeError(f"{command!r} ended with code {code}, after:\n{self.printed()}")

    def serve(self, command):
        before = len(self.printed())
        server = self.start(command)
        while "Ctrl-C stops the server." not in self.printed()[before:]:
            if server.poll() is not None:
                raise RuntimeError(f"{command!r} stopped, after:\n{self.printed()}")
            time.sleep(0.2)

    def close(self):
        running = [process for process in self.processes if process.poll() is None]
        running += [child for process in running for child in process.children(recursive=True)]
        for process in running:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(running, timeout=30)
        self.output.close()


def commands_in(block):
    """The parts of a `sh` block that each go to a shell of their own."""
    parts = block.splitlines() if sys.platform == "win32" else RUNS_ALONE.split(block)
    return [part for part in parts if part.strip()]


def run_page(text, terminal):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    python, token = [], "YOUR_TOKEN"
    for language, title, code in BLOCK.findall(text.replace(":8000", f":{port}")):
        first_line = re.match(r"# ([\w-]+\.(?:py|toml))\n", code)
        if name := title or (first_line and first_line[1]):
            Path(terminal.folder, name).write_text(code, encoding="utf-8")
        elif language == "python":
            python.append(code)
        elif language == "sh":
            for command in commands_in(code):
                if command.startswith("kion serve "):
                    terminal.serve(command.replace("kion serve", f"kion serve --port {port}", 1))
                    continue
                terminal.run(command.replace("YOUR_TOKEN", token))
                if command.startswith("kion admin add-team "):
                    token = terminal.printed().rstrip().rpartition("\n")[2]
    if python:
        terminal.run([sys.executable, "-c", "".join(python)])


def follow(text, folder):
    """What the page printed, errors included. A failing command raises, and every server stops."""
    with tempfile.TemporaryDirectory() as scratch:
        terminal = Terminal(folder, Path(scratch, "transcript"))
        with contextlib.closing(terminal):
            run_page(text, terminal)
        return terminal.printed().replace(os.sep, "/")  # The pages show paths with `/`.


if __name__ == "__main__":
    for page in sys.argv[1:]:
        print(follow(Path(page).read_text(encoding="utf-8"), "."))
