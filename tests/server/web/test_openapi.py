import os
import subprocess
import sys

import pytest

from tests.server.helpers import alone_and_in_a_course


@pytest.mark.slow
@alone_and_in_a_course
def test_schemathesis_finds_no_server_error_and_no_answer_off_the_schema(site, tmp_path):
    site.set(refusal_limit=10**6, repeat_limit=10**6)
    site.enter(team := site.team("red"), 0.5)
    # The two databases also stand for the two sides of the reveal.
    if site.database_url:
        site.reveal()
    options = {
        "--header": f"Authorization: Bearer {team.token}",
        "--checks": "not_a_server_error,status_code_conformance,response_schema_conformance",
        "--max-examples": os.environ.get("KION_FUZZ_EXAMPLES", "10"),
        "--seed": "0",
        "--suppress-health-check": "all",
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{site.address}/openapi.json"]
    command += [f"{name}={value}" for name, value in options.items()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    print(done.stdout, done.stderr)
    assert done.returncode == 0 and "passed" in done.stdout
