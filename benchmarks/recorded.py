"""Set runs of `scoreboard.py laws` beside the recorded ones, law by law, or make them the record.

python benchmarks/recorded.py compare results.jsonl    lists the laws lost and gained; fails if more are lost
python benchmarks/recorded.py write seed*.jsonl        replaces recorded.csv

The record is for ufosym at the default 10 s, without --dummies.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

RECORD = Path(__file__).with_suffix(".csv")
KEY = ["suite", "name", "noise", "seed"]


def read_runs(paths):
    """A law whose fit ended in an error counts as missed."""
    runs = pd.concat(pd.read_json(path, lines=True, dtype={"name": str, "noise": float}) for path in paths)
    runs = runs.reindex(columns=[*KEY, "recovered"])
    return runs.assign(recovered=runs["recovered"].eq(1))


def compare(runs):
    record = pd.read_csv(RECORD, dtype={"name": str})
    both = runs.merge(record, on=KEY, suffixes=("", "_before"))
    if both.empty:
        sys.exit("The record has none of these laws at this seed and noise.")
    changed = both[both["recovered"] != both["recovered_before"]]
    for law in changed.itertuples():
        print("gained" if law.recovered else "lost  ", law.suite, law.name, f"(noise {law.noise:g}, seed {law.seed})")
    now, before = both["recovered"].sum(), both["recovered_before"].sum()
    print(f"{now} of {len(both)} are recovered, and the record has {before}.")
    return int(now < before)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["compare", "write"])
    parser.add_argument("files", nargs="+", type=Path)
    arguments = parser.parse_args()
    results = read_runs(arguments.files)
    sys.exit(compare(results) if arguments.command == "compare" else results.to_csv(RECORD, index=False))
