"""Score tuning on free text, beside TF-IDF with logistic regression.

    python benchmarks/text.py TICKETS.csv.gz LOG.csv.gz [--draws 5] [--trials 200]

TICKETS is shuffled and has `text` and `label`; its last quarter is the test set, and 100 of the
other rows keep their labels. LOG has `Label`, `alert` or `normal`; 20 alerts are flagged, and
the score is F1 on every other line.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import tuner


def score_tickets(path: Path, draw: int, trials: int) -> tuple[float, float]:
    """Return the test error of the product, and of the baseline."""
    table = pl.read_csv(path)
    train, test = table[: len(table) * 3 // 4], table[len(table) * 3 // 4 :]
    true_labels, rng = train["label"].to_numpy(), np.random.RandomState(draw)
    while True:
        labeled = rng.choice(len(train), 100, replace=False)
        counts = np.unique(true_labels[labeled], return_counts=True)[1]
        if len(counts) == len(set(true_labels)) and counts.min() >= 2:
            break
    labels = np.where(np.isin(np.arange(len(train)), labeled), true_labels, "")
    model = tuner.run(train.drop("label"), labels, trials=trials).model
    vectorizer = TfidfVectorizer(sublinear_tf=True).fit(train["text"])
    baseline = LogisticRegression(C=100, max_iter=1000)
    baseline.fit(vectorizer.transform(train["text"][labeled]), true_labels[labeled])
    expected = test["label"].to_numpy()
    predicted = model.predict(test.drop("label"))
    return (predicted != expected).mean(), 1 - baseline.score(
        vectorizer.transform(test["text"]), expected
    )


def score_log(path: Path, draw: int, trials: int) -> float:
    table = pl.read_csv(path, infer_schema=False)
    alert, lines = (table["Label"] == "alert").to_numpy(), table.drop("Label")
    flagged = np.zeros(len(table), bool)
    flagged[np.random.default_rng(draw).choice(np.flatnonzero(alert), 20, replace=False)] = True
    model = tuner.run(lines, np.where(flagged, "alert", ""), rest="normal", trials=trials).model
    return f1_score(alert[~flagged], model.predict(lines)[~flagged] == "alert")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tickets", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--trials", type=int, default=200)
    args = parser.parse_args()
    rows = []
    print("draw  tickets error  baseline error  log F1")
    for draw in range(args.draws):
        rows.append(
            (
                *score_tickets(args.tickets, draw, args.trials),
                score_log(args.log, draw, args.trials),
            )
        )
        print("{:4}  {:13.3f}  {:14.3f}  {:6.3f}".format(draw, *rows[-1]), flush=True)
    print("mean  {:13.3f}  {:14.3f}  {:6.3f}".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
