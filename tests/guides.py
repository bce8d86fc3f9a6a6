"""Run a docs page's code in the current folder, as a reader would: `guides.py PAGE...`.

`sh` blocks run in one shell and `python` blocks in one interpreter; a block that opens with a
`# name.py` or `# name.toml` line is saved as that file. `bash` blocks are for people alone.
"""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

SERVE = """{command} --port {port} >serve.log 2>&1 &
until grep -qs "Serving at" serve.log; do kill -0 $!; sleep 0.2; done"""


def shell_script(text):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    lines, python = ["set -euo pipefail"], []
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        code = code.replace(":8000", f":{port}")
        if file := re.match(r"# ([\w-]+\.(?:py|toml))\n", code):
            lines.append(f"cat >{file[1]} <<'END'\n{code}END")
        elif language == "python":
            python.append(code)
        elif language == "sh":
            in_background = re.sub(
                r"^(kion serve[^#\n]*).*",
                lambda match: SERVE.format(command=match[1], port=port),
                code,
                flags=re.M,
            )
            lines.append(in_background)
    if python:
        lines.append(f"python - <<'END'\n{''.join(python)}END")
    return "\n".join(lines)


def follow(text, folder):
    """What the commands printed. A failing one raises, and no server outlives the page."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "KION_CONFIG": str(Path(folder, "config").resolve())}
    with tempfile.TemporaryFile("w+") as output:
        command = ["bash", "-c", shell_script(text)]
        shell = subprocess.Popen(
            command, cwd=folder, env=variables, stdout=output, start_new_session=True
        )
        try:
            shell.wait(1800)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        output.seek(0)
        printed = output.read()
    if shell.returncode:
        raise subprocess.CalledProcessError(shell.returncode, f"the page's code, after:\n{printed}")
    return printed


if __name__ == "__main__":
    for page in sys.argv[1:]:
        print(follow(Path(page).read_text(encoding="utf-8"), "."))
