import signal
import subprocess
import sys

import httpx
import pytest


@pytest.mark.slow
def test_the_demo_serves_its_board_until_ctrl_c():
    with subprocess.Popen(
        [sys.executable, "-m", "kion_cli", "demo"],
        stdout=subprocess.PIPE,
        text=True,
        # A runner in the background hands down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as demo:
        try:
            line = next(line for line in demo.stdout if line.startswith("Leaderboard:"))
            assert "itemknn" in httpx.get(line.split()[-1], timeout=60).text
            with pytest.raises(subprocess.TimeoutExpired):
                demo.wait(2)
            demo.send_signal(signal.SIGINT)
            assert demo.wait(30) == 0
        finally:
            demo.kill()
