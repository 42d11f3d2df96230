"""Finding a class that is 2% of the pool, from random and from biased labels.

python benchmarks/rare_classes.py nsl_kdd.csv.gz --common normal [--draws 5] [--trials 200]
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import scale

import tuner

RARE_FRACTION = 0.02


def sample_labeled_rows(rare, rng, label_counts):
    """`label_counts` is a total, sampled with at least two rare rows, or a count for each class."""
    if isinstance(label_counts, tuple):
        strata = zip((rare, ~rare), label_counts, strict=True)
        return np.concatenate(
            [rng.choice(np.flatnonzero(stratum), n, False) for stratum, n in strata]
        )
    while rare[rows := rng.choice(len(rare), label_counts, False)].sum() < 2:
        pass
    return rows


def evaluate_draw(table, is_rare, draw, trials):
    rng, train_count = np.random.default_rng(draw), len(table) * 3 // 4
    common, rare = np.flatnonzero(~is_rare[:train_count]), np.flatnonzero(is_rare[:train_count])
    sampled_rare = rng.choice(
        rare, round(len(common) * RARE_FRACTION / (1 - RARE_FRACTION)), replace=False
    )
    pool, test = np.sort(np.concatenate([common, sampled_rare])), np.arange(train_count, len(table))
    is_positive = is_rare[test]
    weights = np.where(
        is_positive,
        RARE_FRACTION / is_positive.mean(),
        (1 - RARE_FRACTION) / (1 - is_positive.mean()),
    )
    numbers = scale(pd.get_dummies(table).to_numpy(float))

    def tune_model(rows, **options):
        labels = np.full(len(pool), "", object)
        labels[rows] = np.where(is_rare[pool][rows], "rare", "common")
        return tuner.run(table.iloc[pool].assign(label=labels), trials=trials, **options).model

    results = {}
    for name, label_counts in {"300 at random": 300, "25 of each": (25, 25)}.items():
        rows = sample_labeled_rows(is_rare[pool], rng, label_counts)
        model = tune_model(rows, metric="average_precision", positive="rare")
        scores = {"tune": model.predict_proba(table.iloc[test])[:, model.classes.index("rare")]}
        peers = {
            "logistic": LogisticRegression(max_iter=2000),
            "forest": RandomForestClassifier(300, random_state=0),
        }
        for peer, learner in peers.items():
            learner.fit(numbers[pool][rows], is_rare[pool][rows])
            scores[peer] = learner.predict_proba(numbers[test])[:, 1]
        for model_name, values in scores.items():
            precision = average_precision_score(is_positive, values, sample_weight=weights)
            results[f"{name}: average precision, {model_name}"] = precision
    for name, label_counts, options in (
        ("25 and 3", (25, 3), {}),
        ("25, rest", (25, 0), {"rest": "common"}),
    ):
        rows = sample_labeled_rows(is_rare[pool], rng, label_counts)
        others = np.delete(pool, rows)
        flagged = tune_model(rows, **options).predict(table.iloc[others]) == "rare"
        results[f"{name}: fraction of the pool flagged"] = flagged.mean()
        results[f"{name}: fraction of its rare rows found"] = flagged[is_rare[others]].mean()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="a shuffled table with a column named label")
    parser.add_argument("--common", required=True)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--trials", type=int, default=200)
    args = parser.parse_args()
    table = pd.read_csv(args.file)
    is_rare = (table.pop("label") != args.common).to_numpy()
    draws = pd.DataFrame(
        [evaluate_draw(table, is_rare, d, args.trials) for d in range(args.draws)]
    ).T
    print(draws.assign(mean=draws.mean(axis=1)).round(3).to_string())


if __name__ == "__main__":
    main()
