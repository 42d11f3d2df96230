"""The MLP's hyperparameters, and the schedules that follow from them."""

from dataclasses import dataclass

import numpy as np

_BASE_STEP_COUNT = 500


@dataclass(frozen=True)
class MlpConfig:
    """`PARAMETER_RANGES` describes the fields, whose names are public.

    `steps=None` scales the step count with the label count. `classic` selects the method of Lee
    (2013): tanh, plain SGD, equal batch sizes, and a discontinuous alpha ramp.
    """

    alpha_start: float = 0.1
    alpha_end: float = 0.5
    alpha_peak: float = 1.5
    learning_rate: float = 0.06
    batch_size: int = 32
    hidden_width: int = 64
    hidden_layers: int = 2
    weight_decay: float = 1e-3
    smoothing: float = 0.05
    threshold: float = 0.6
    teacher_weight: float = 0.6
    hop: float = 0.4
    swap: float = 0.05
    noise: float = 0.2
    band: float = 1.5
    balancing: str = "prior"
    steps: int | None = None
    classic: bool = False

    @property
    def is_balanced(self) -> bool:
        return self.balancing == "prior"

    def compute_step_count(self, label_count: int) -> int:
        if self.steps is not None:
            return self.steps
        return int(_BASE_STEP_COUNT * np.clip(label_count / 75, 1, 30) ** 0.75)

    def compute_alphas(self, step_count: int) -> np.ndarray:
        """Return the weight of the pseudo-label loss at each step."""
        steps = np.arange(step_count)
        start, end = int(self.alpha_start * step_count), int(self.alpha_end * step_count)
        ramp = steps / step_count if self.classic else (steps - start) / max(1, end - start)
        return self.alpha_peak * np.where(steps < start, 0, np.where(steps > end, 1, ramp))

    def compute_learning_rates(self, step_count: int) -> np.ndarray:
        """Return a linear warm-up over 5% of the steps and a cosine decay, unless `classic`."""
        if self.classic:
            return np.full(step_count, float(self.learning_rate))
        progress = (np.arange(step_count) + 0.5) / step_count
        return self.learning_rate * np.minimum(progress / 0.05, (1 + np.cos(np.pi * progress)) / 2)
