"""Backtest the models on every real log, and rewrite the tables of docs/quality.md.

Each result is stored under benchmarks/work/quality, so an interrupted run resumes. Delete that
folder to measure everything again.
"""

import argparse
import json
import re
import shlex
from pathlib import Path

from benchmarks.harness import KION, ROOT, WORK, real_data, run

PAGE = ROOT / "docs" / "quality.md"
RESULTS = WORK / "quality"
TIME_LOGS = {
    "MovieTweetings": "movietweetings --end 2013-09-09 --folds 8",
    "Globo": "globo/clicks.parquet --window 1d --boards users --end 2017-10-17 --folds 4",
    "Retail": "online_retail/invoices.csv.gz --end 2011-12-05 --folds 4",
    "Last.fm": "lastfm --window 1y --boards users --end 2011-01-01 --metric pooled_recall "
    "--folds 3",
    "30Music": "30music/plays.parquet --end 2014-12-31 --folds 4",
    "Yoochoose": "yoochoose --user-col sessionid --window 1d --boards users --end 2014-04-07 "
    "--folds 2",
}
HOLDOUT_LOGS = {
    "Gowalla": "gowalla/train.txt --test gowalla/test.txt --metric recall --k 20",
    "Beauty": "beauty/sequences.txt --items beauty/items.csv --leave-last 1 --metric ndcg",
    "MovieLens": "movielens_small --holdout --relevant-from 4 --metric ndcg --folds 3",
    "Anime": "anime/anime.zip --holdout --relevant-from 8 --metric ndcg --folds 1",
    "Playlists": "playlists --holdout --keep 5 --k 100 --metric ndcg --folds 5",
}
LOGS = TIME_LOGS | HOLDOUT_LOGS
LOGS |= {f"{log}, slow": LOGS[log] for log in list(TIME_LOGS)[:4]}

TEXTBOOK = ["itemknn", "userknn", "rp3beta", "covisit", "ease", "gf-cf", "als", "bpr"]
PLAIN = ["popular", "history", "tagknn", *TEXTBOOK, "blend"]
SLOW = [
    "lightfm",
    "sasrec",
    "bert4rec",
    "caser",
    *(f"kion-{n}" for n in ("1st", "2nd", "3rd", "4th", "5th")),
]
SLOW += ["blend-full", "blend"]
RULES = ["plain-popular", "simple rule"]
MODELS = {log: SLOW if log.endswith("slow") else PLAIN for log in LOGS}
MODELS["Gowalla"] = [*PLAIN, "lightgcn", "vae"]
MODELS["Beauty"] = [*PLAIN, "sasrec"]
# Exact EASE cannot hold these catalogues in memory, and all-user neighbours take too long on Globo.
NO_TEXTBOOK = {("Globo", "ease"), ("Gowalla", "ease"), ("Globo", "userknn"), ("Playlists", "ease")}


def stored(log: str, model: str, textbook: bool = False) -> dict | None:
    file = _file(log, model, textbook)
    return json.loads(file.read_text()) if file.exists() else None


def _file(log: str, model: str, textbook: bool) -> Path:
    return RESULTS / log / f"{model}{' textbook' * textbook}.json"


def measure(log: str, models: list[str], textbook: bool) -> None:
    missing = [model for model in models if stored(log, model, textbook) is None]
    if not missing:
        return
    data = real_data()
    words = [data / word if (data / word).exists() else word for word in shlex.split(LOGS[log])]
    options = ["--models", ",".join(missing), "--json", *["--textbook"] * textbook]
    output = run([*KION, "backtest", *words, *options], KION_CACHE=RESULTS / "cache").output
    (RESULTS / log).mkdir(parents=True, exist_ok=True)
    for record in map(json.loads, output.splitlines()):
        _file(log, record["model"], textbook).write_text(json.dumps(record))
        if record["model"] == record["simple_rule"]:
            _file(log, "simple rule", textbook).write_text(json.dumps(record))
        print(f"{log}: {record['model']} {score(record):.4f}", flush=True)


def score(record: dict) -> float:
    return sum(record["folds"]) / len(record["folds"])


def cell(log: str, model: str) -> str:
    default, textbook = stored(log, model), stored(log, model, textbook=True)
    if default is None:
        return ""
    if model == "simple rule":
        return f"{score(default):.4f}, {default['model']}"
    return f"{score(default):.4f}" + (
        f" ({score(textbook):.4f})" if textbook and model in TEXTBOOK else ""
    )


def table(logs: list[str]) -> str:
    models = dict.fromkeys([*RULES, *(model for log in logs for model in MODELS[log])])
    models["blend"] = models.pop("blend", None)
    rows = [["model", *logs], ["---"] * (len(logs) + 1)]
    for model in models:
        name = "the strongest simple rule" if model == "simple rule" else f"`{model}`"
        if any(cells := [cell(log, model) for log in logs]):
            rows.append([name, *cells])
    ratios = (f"**{stored(log, 'blend')['over_simple_rule']:.2f}×**" for log in logs)
    rows.append(["**`blend` over that rule**", *ratios])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", nargs="*", choices=LOGS, default=LOGS, metavar="LOG")
    parser.add_argument("--models", nargs="*", help="by default all")
    parser.add_argument("--no-textbook", action="store_true")
    options = parser.parse_args()
    if real_data() is None:
        raise SystemExit("Set KION_DATA to the folder of real logs.")
    for log in options.logs:
        models = [model for model in MODELS[log] if model in (options.models or [model])]
        measure(log, models, textbook=False)
        if not options.no_textbook:
            measure(log, [m for m in models if m in TEXTBOOK and (log, m) not in NO_TEXTBOOK], True)
    page = PAGE.read_text(encoding="utf-8")
    groups = {
        "time": TIME_LOGS,
        "holdout": HOLDOUT_LOGS,
        "slow": LOGS.keys() - TIME_LOGS.keys() - HOLDOUT_LOGS.keys(),
    }
    for name, logs in groups.items():
        if measured := [log for log in LOGS if log in logs and stored(log, "blend")]:
            place = rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)"
            page = re.sub(place, rf"\1\n{table(measured)}\n\n\2", page)
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
