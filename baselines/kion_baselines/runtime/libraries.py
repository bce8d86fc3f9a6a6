"""Loading the compiled model libraries, with one line for the usual reason that they fail."""

import importlib
import os
from types import ModuleType

from kion_kit.errors import KionError


def import_compiled(module: str) -> ModuleType:
    # By default idle OpenMP threads spin, which makes a fit crawl whenever a core is shared.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        if "libgomp" in str(error) or "libomp" in str(error):
            raise KionError(
                f"{module} needs the system's OpenMP library. "
                "Run `apt-get install libgomp1`, or on macOS `brew install libomp`."
            ) from error
        raise
