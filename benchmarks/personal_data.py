"""What redaction finds in public data, and what it costs a night.

python benchmarks/personal_data.py found DATA    DATA holds pii/sentences.jsonl and clinc150/test.csv
python benchmarks/personal_data.py night         the inbox example at 200 cases, with redaction and without
"""

import csv
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import yaml

from eval_assets.privacy.redaction import Redactor

CHECKOUT = Path(__file__).parents[1]


def words(text: str) -> set[str]:
    return set(re.findall(r"\w{2,}", text.lower()))


def found(data: Path) -> None:
    redactor = Redactor(b"benchmark")
    total, replaced, no_word_left = Counter[str](), Counter[str](), Counter[str]()
    rows = [json.loads(line) for line in (data / "pii/sentences.jsonl").read_text(encoding="utf-8").splitlines()]
    redactor.read_ahead(row["text"] for row in rows)
    for row in rows:
        clean = redactor.redact(row["text"])
        for span in row["spans"]:
            value = row["text"][span["start"] : span["end"]]
            total[span["kind"]] += 1
            replaced[span["kind"]] += value not in clean
            no_word_left[span["kind"]] += words(value).isdisjoint(words(clean))
    for kind, count in total.most_common():
        print(f"{kind}: {replaced[kind]} of {count} replaced, {no_word_left[kind]} with no word left")
    with (data / "clinc150/test.csv").open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    redactor.read_ahead(texts)
    print(f"CLINC150: {sum(redactor.redact(text) != text for text in texts)} of {len(texts)} rows changed")


def night() -> None:
    config = yaml.safe_load((CHECKOUT / "evals.yaml").read_text(encoding="utf-8"))
    config["tiers"] = {"nightly": config["tiers"]["nightly"] | {"from_production": {"days": 30, "size": 200}}}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "examples").symlink_to(CHECKOUT / "examples")

        def python(*arguments: str) -> None:
            environment = os.environ | {"EVALS_HOME": folder}
            subprocess.run([sys.executable, "-m", *arguments], cwd=folder, env=environment, stdout=subprocess.DEVNULL)

        python("examples.inbox.traffic")
        for redact in (False, True):
            config["production"]["redact"] = redact
            # Each has a tier of its own, so that neither finds the day frozen.
            tier = "redacted" if redact else "plain"
            Path(folder, "evals.yaml").write_text(
                yaml.safe_dump(config | {"tiers": {tier: config["tiers"]["nightly"]}})
            )
            began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            python("eval_assets", "run", "--tier", tier, "--out", tier)
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            card = json.loads(Path(folder, tier, "scorecard.json").read_text(encoding="utf-8"))
            scores = {name: round(skill["score"]["value"], 3) for name, skill in card["skills"].items()}
            print(
                f"{tier}: {card['cases']} cases, {time.perf_counter() - began:.1f} s, "
                f"{sum(usage[:2]) - used:.1f} s of CPU, {usage.ru_maxrss // 1024} MB, {scores}"
            )


if __name__ == "__main__":
    found(Path(sys.argv[2])) if sys.argv[1] == "found" else night()
