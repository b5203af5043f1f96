"""A little of everything that is shared among devices. No size divides by four.

Run as a script, it saves its results in the file named, on whatever devices the environment gives.
"""

import sys
from unittest.mock import patch

import jax
import numpy as np
from jax.experimental import multihost_utils
from scipy import sparse

from justenough_jax import anonymity, devices, estimators, geometry, sweep
from justenough_jax.anonymity import crowds
from justenough_jax.apps.cli.runtime import computing_on


def work():
    rng, key = np.random.default_rng(0), jax.random.key(0)
    x = rng.poisson(2, (4101, 5)).astype(np.float32)
    y, few = (x[:, 0] > x[:, 1]).astype(int), x[:37]

    def network(**options):
        return estimators.MLPClassifier(
            6, batch_size=13, max_iter=2, random_state=0, **options
        ).fit(x[:101], y[:101])

    def trial(key, rate):
        return {
            "weights": jax.numpy.tanh(
                devices.matmul(few, jax.random.normal(key, (5, 3))) * rate
            ).sum(axis=0)
        }

    last = devices.put(x) if devices.count() > 1 else jax.device_put(x)
    runs = sweep.run(trial, key, seeds=3, traced={"rate": [0.01, 0.1, 0.2]})
    counts = estimators.MultinomialNB().fit(sparse.csr_array(x), y)
    return {
        "training": network(dropout=0.1).predict_proba(few),
        "sweep": network(n_estimators=3).ensemble_.members[0].weights,
        "exact sparse counts": counts.feature_count_,
        "exact dense counts": estimators.MultinomialNB().fit(x, y).feature_count_,
        "multinomial": counts.predict_proba(sparse.csr_array(few)),
        "gaussian": estimators.GaussianNB().fit(x, y).predict_proba(few),
        "exact neighbours": estimators.KNeighborsClassifier(3).fit(x, y).kneighbors(few)[1],
        "exact resident": estimators.MultinomialNB().fit(last, y).predict(last),
        "exact runs": runs.table["weights"],
        "exact trials": anonymity.simulate_loners(key, 30, 50, 1001, chunk_size=101),
        "exact crowds": crowds.simulate(0, 30, crowds.Buckets.of(50), 7),
        "estimate": geometry.simulate_shell_share(key, 0.1, 3, 1001).mean,
    }


def on_a_users_mesh():
    """Its axes are explicit, as `jax.make_mesh` makes them unless it is told otherwise."""
    x, y = np.arange(24, dtype=np.float32).reshape(8, 3) % 5, np.arange(8) % 2
    wanted = estimators.MultinomialNB().fit(x, y).predict_proba(x)
    mesh = jax.make_mesh((4,), ("rows",))
    x = jax.device_put(x, jax.NamedSharding(mesh, jax.P("rows")))
    for context in (None, mesh):
        with jax.set_mesh(context):
            found = estimators.MultinomialNB().fit(x, y).predict_proba(x)
        np.testing.assert_allclose(found, wanted)


if __name__ == "__main__":
    # `device_put` calls this, which gathers a copy of the array from every host.
    with computing_on("cpu"), patch.object(multihost_utils, "assert_equal", None):
        shards = jax.jit(devices.split)(np.ones(64)).addressable_shards
        np.savez(sys.argv[1], devices=devices.count(), share=shards[0].data.size / 64, **work())
    if jax.local_device_count() == 4:
        on_a_users_mesh()
    print("Saved.")
