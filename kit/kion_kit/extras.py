"""What the optional extras of kion-kit install on this platform, as pyproject.toml declares it."""

from importlib import metadata


def libraries_of(extra: str) -> list[str]:
    """The extra's requirements, such as `torch>=2.13`, except those with no build here."""
    from packaging.requirements import Requirement

    libraries = []
    for requirement in map(Requirement, metadata.requires("kion-kit") or []):
        marker, requirement.marker = requirement.marker, None
        if marker and marker.evaluate({"extra": extra}) and not marker.evaluate({"extra": ""}):
            libraries.append(str(requirement))
    return libraries
