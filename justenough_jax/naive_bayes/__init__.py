"""Naive Bayes in log space: log P(c | x) = log P(c) + Σᵢ log P(xᵢ | c) − log P(x).

The one assumption is that the features are independent *given the class*. Each likelihood is a
module with the same steps:

    statistics(x, labels, classes)   what the data says, unsmoothed
    merge(a, b)                      the statistics of two batches together
    fit(statistics, …)               the model, smoothed
    log_likelihoods(model, example)  log P(xᵢ | c), for one example; `vmap` it for many
    log_posterior(model, example)    log P(c | x)
    log_evidence(model, example)     log P(x)

Labels are class numbers, or else *soft*: a row of probabilities for each example. A missing value
is NaN, and says nothing about the class.

>>> import jax.numpy as jnp
>>> counts = multinomial.statistics(jnp.array([[2, 0], [1, 1]]), jnp.array([0, 1]), classes=2)
>>> model = multinomial.fit(counts, pseudocount=0)
>>> print(f"{jnp.exp(multinomial.log_posterior(model, jnp.array([1, 0])))[0]:.4f}")
0.6667
"""

from justenough_jax.naive_bayes import bernoulli, categorical, gaussian, multinomial

__all__ = ["bernoulli", "categorical", "gaussian", "multinomial"]
