"""Test error on MNIST, beside the best row of Lee (2013).

python benchmarks/mnist.py mnist.npz [--labels 100 600] [--draws 3] [--trials 200]
"""

import argparse
import time

import numpy as np

import tuner

LEE_ERRORS = {100: 10.49, 600: 4.01, 1000: 3.46, 3000: 2.69}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="arrays x_train, y_train, x_test and y_test")
    parser.add_argument(
        "--labels", type=int, nargs="+", default=list(LEE_ERRORS), choices=LEE_ERRORS
    )
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--trials", type=int, default=200)
    args = parser.parse_args()
    data = np.load(args.file)
    train, test = (data[name].reshape(-1, 784) for name in ("x_train", "x_test"))
    true_labels = data["y_train"].astype(int)
    for count in args.labels:
        errors, start = [], time.perf_counter()
        for draw in range(args.draws):
            rng, labels = np.random.default_rng(draw), np.full(len(true_labels), -1)
            for digit in range(10):
                labels[rng.choice(np.flatnonzero(true_labels == digit), count // 10, False)] = digit
            model = tuner.run(train, labels, trials=args.trials).model
            errors.append(100 * np.mean(model.predict(test) != data["y_test"]))
        seconds = (time.perf_counter() - start) / args.draws
        print(
            f"{count} labels: {np.mean(errors):.2f}% {np.round(errors, 2)}, "
            f"Lee {LEE_ERRORS[count]}%, {seconds:.0f} s a study",
            flush=True,
        )


if __name__ == "__main__":
    main()
