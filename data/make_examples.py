"""Write the example tables in this folder: python data/make_examples.py"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

HERE = Path(__file__).parent


def write_digits() -> None:
    digits = load_digits()
    X, X_test, y, y_test = train_test_split(
        digits.data / 16, digits.target, stratify=digits.target, random_state=0
    )
    hidden = np.random.default_rng(0).random(len(y)) > 0.05
    tables = {
        "digits.csv": (X, np.where(hidden, "", y.astype(str))),
        "digits_test.csv": (X_test, y_test),
    }
    for name, (rows, labels) in tables.items():
        lines = [",".join([*digits.feature_names, "label"])]
        for row, label in zip(rows, labels, strict=True):
            lines.append(",".join([*(f"{value:g}" for value in row), str(label)]))
        (HERE / name).write_text("\n".join(lines) + "\n")


def write_employees() -> None:
    """Each job has its own typical age, income and city."""
    rng = np.random.default_rng(0)
    ages, bonuses = (0.53, 0.40, 0.29), (0.13, -0.03, 0.02)
    cities = ((0.5, 0.3, 0.2), (0.2, 0.3, 0.5), (0.3, 0.5, 0.2))
    for name, count in (("labeled", 40), ("unlabeled", 160), ("test", 40)):
        lines = ["# sex (-1, 1), age / 100, city (three, one-hot), income / 100,000, job (0, 1, 2)"]
        for job in rng.choice(3, count, p=(0.3, 0.4, 0.3)):
            sex = rng.choice((-1, 1))
            age = np.clip(rng.normal(ages[job], 0.06), 0.18, 0.68)
            city = np.eye(3, dtype=int)[rng.choice(3, p=cities[job])]
            income = rng.normal(0.18 + 0.8 * age + bonuses[job], 0.04)
            lines.append("\t".join(map(str, (sex, f"{age:.2f}", *city, f"{income:.3f}0", job))))
        (HERE / f"employee_{name}.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write_digits()
    write_employees()
