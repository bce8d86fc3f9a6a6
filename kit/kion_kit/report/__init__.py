"""One HTML page that describes a release. It sees nothing but the release."""

from pathlib import Path

from kion_kit.errors import KionError
from kion_kit.release import Release
from kion_kit.release.outputs import check_places
from kion_kit.report import audience, catalogue, overview, timeline
from kion_kit.report.facts import Facts
from kion_kit.report.page import render
from kion_kit.support.files import staged


def data_report(release: Release) -> str:
    """The page. A section whose columns the release lacks is left out."""
    if release.interactions.is_empty():
        raise KionError("The release has no training events to describe.")
    facts = Facts.of(release)
    steps = timeline.Steps.of(facts)
    sections = [
        overview.size(facts),
        catalogue.popularity(facts),
        *([timeline.growth(steps), timeline.bursts(facts, steps)] if steps else []),
        audience.histories(facts),
        overview.features(facts),
        audience.demographics(facts),
        catalogue.genres(facts),
        audience.watch_share(facts),
        audience.ratings(facts),
    ]
    title = f"{release.manifest.name}: the data"
    return render(title, [each for each in sections if each], release.manifest.simulated)


def write_report(release: str | Path, out: Path) -> None:
    check_places(release, out)
    page = data_report(Release.load(release))
    with staged(out) as draft:
        draft.write_text(page, encoding="utf-8")
