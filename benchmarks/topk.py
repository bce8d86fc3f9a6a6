"""The exact top ten for all target users, from fitted models of equal size, beside RecTools."""

import json
from functools import partial

from benchmarks.harness import best_of, compare, large_competitions, peer
from kion_baselines import History, create
from kion_baselines.prediction import predict
from kion_kit import Release

FACTORS, NEIGHBOURS = 64, 100
MODELS = {
    "popular": {},
    "itemknn": {"neighbours": NEIGHBOURS},
    # Two passes keep the benchmark short; the peer's model gets the same.
    "als": {"factors": FACTORS, "iterations": 2},
}


def main() -> None:
    for title, folder, window in large_competitions():
        theirs = json.loads(peer("topk", folder / "release", window, FACTORS, NEIGHBOURS).output)
        history = History(Release.load(folder))
        for name, parameters in MODELS.items():
            for label, extra in ((name, {}), (f"textbook {name}", {"textbook": True})):
                model = create(name, **parameters, **extra)
                model.fit(history)
                ours = best_of(2, partial(predict, model, history))
                work = f"top 10 by {label} for {len(history.targets):,} users of {title}"
                compare(work, ours, "RecTools", theirs[name])


if __name__ == "__main__":
    main()
