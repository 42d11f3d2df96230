"""The hyperparameter search: sampling, scheduling, and execution on threads or Dask."""
