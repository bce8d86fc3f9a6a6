"""Whether PyTorch can run on a GPU here."""

import sys

from kion_kit.errors import KionError, import_extra


def uses_gpu(device: str = "auto") -> bool:
    """Whether to run on a CUDA GPU, for a `device` of auto, cpu or cuda."""
    torch = import_extra("torch", "neural")
    if device == "cuda" and not torch.cuda.is_available():
        raise KionError("PyTorch finds no CUDA GPU here. Set device to cpu or auto.")
    if device == "cpu" or not torch.cuda.is_available():
        return False
    # A card counts as available even if it is too old for this build of PyTorch.
    try:
        torch.ones(2, device="cuda").sum().item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        problem = f"PyTorch cannot run on this GPU ({reason})."
        if device == "cuda":
            raise KionError(f"{problem} Set device to cpu or auto.") from error
        print(f"{problem} Using the CPU.", file=sys.stderr)
        return False
    return True
