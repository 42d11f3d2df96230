"""With random labels, the interval should include chance and the verdict should not be helped.

python benchmarks/random_labels.py
"""

import numpy as np

import tuner

TABLE_COUNT, ROW_COUNT = 20, 1000


def main() -> None:
    covered = helped = 0
    for seed in range(TABLE_COUNT):
        rng = np.random.default_rng(seed)
        classes, columns = rng.choice([2, 2, 3, 5]), rng.choice([5, 15, 40])
        # The rows form clusters, which pseudo-labeling could overfit to.
        centers = rng.normal(size=(6, columns))
        rows = centers[rng.integers(6, size=ROW_COUNT)] + rng.normal(size=(ROW_COUNT, columns))
        labels = np.where(np.arange(ROW_COUNT) < 60, rng.integers(classes, size=ROW_COUNT), -1)
        result = tuner.run(rows, labels, unlabeled_marker="-1")
        low, high = result.expected["low"], result.expected["high"]
        covered += low <= 1 / classes <= high
        helped += result.verdict == "helped"
        print(f"chance {1 / classes:.2f}, interval {low:.2f} to {high:.2f}, {result.verdict}")
    print(f"of {TABLE_COUNT}: chance inside the interval {covered}, helped {helped}")


if __name__ == "__main__":
    main()
