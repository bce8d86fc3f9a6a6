"""Loading the compiled model libraries, and what differs about them between platforms."""

import importlib
import os
import sys
from importlib.util import find_spec
from types import ModuleType

from kion_baselines.runtime.workers import cores
from kion_kit.errors import KionError
from kion_kit.extras import libraries_of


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


def is_unobtainable(module: str, extra: str) -> bool:
    """Whether the library is not installed, and its extra has no build for this platform."""
    return find_spec(module) is None and not libraries_of(extra)


def lightgbm_threads() -> int:
    """One thread on macOS once PyTorch is loaded, and otherwise every core.

    There the two libraries each load their own OpenMP, and a second LightGBM thread crashes the
    process: https://github.com/lightgbm-org/LightGBM/issues/6595
    """
    return 1 if sys.platform == "darwin" and "torch" in sys.modules else cores()
