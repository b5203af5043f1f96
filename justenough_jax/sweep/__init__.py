"""One trial, run over seeds and settings: a grid, a list, or random draws.

>>> import jax
>>> def trial(key, shift, size):
...     return {"mean": shift + jax.random.normal(key, (size,)).mean()}
>>> runs = run(trial, jax.random.key(0), seeds=5, traced={"shift": [0, 1]}, static={"size": [10]})
>>> list(runs.table)
['seed', 'shift', 'size', 'diverged', 'mean']
>>> print(runs.differences("mean", shift=0)["mean"].round(5))
[1.]
"""

from justenough_jax.sweep.columns import Columns
from justenough_jax.sweep.design import log_uniform, uniform
from justenough_jax.sweep.grid import run
from justenough_jax.sweep.results import load
from justenough_jax.sweep.runs import Runs

__all__ = ["Columns", "Runs", "load", "log_uniform", "run", "uniform"]
