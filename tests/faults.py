"""Can the report's claims fail? Run `make faults`, or `python -m tests.faults [FUNCTION…]`.

docs/formulas.md names the experiment that checks each formula. For each function in such a row, a
fault is planted in a copy of the package, and a claim of that experiment must then fail. A crash
does not count.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]

# For each file: the function as the docs name it, some of its source, and what replaces that.
PLANTED = {
    "information": [
        ("surprisal", "-jnp.log(as_real(p)) / _nats_in(base)", "-jnp.log(as_real(p))"),
        ("entropy", "cross_entropy(p, p, base)", "cross_entropy(p, as_real(p) ** 2, base)"),
        ("cross_entropy", "t * surprisal(y, base)", "y * surprisal(y, base)"),
        ("kl_divergence", "t * excess", "-y * excess"),
        ("softmax", "e * (1 / e.sum(", "e * (1 / e.max("),
        ("plain_log_softmax", "jnp.log1p(others)", "jnp.log(1 + others)"),
        ("plain_softmax_cross_entropy", "return -jnp.sum(t *", "return -jnp.mean(t *"),
        ("softmax_jacobian", "0, -products", "0, products"),
        ("label_cross_entropy", "(rival - own) +", "(rival - own) -"),
        ("total_squared_error", "(t, y) ** 2,", "(t, y) ** 2 / 2,"),
    ],
    "tuned/softmax": [
        ("log_softmax", "gaps - xp.log1p(others)", "gaps - xp.log(1 + others)"),
        ("softmax_cross_entropy", "log1p(others) - mean_gap", "log1p(others) - mean_gap / 2"),
    ],
    "probability": [
        ("equally_likely", "jnp.ones(len(outcomes))", "jnp.ones(len(outcomes)).at[0].set(1.01)"),
        ("repeat", "weights.prod(axis=1)", "weights.prod(axis=1) + (picks[:, 0] == 0)"),
        ("probability", "/ space.weights.sum()", "/ len(space.weights)"),
        ("conditional", "event & given", "event"),
        ("independent", "jnp.isclose(probability(space, a & b)", "jnp.isclose(product"),
        ("total_probability", "jnp.sum(likelihood * prior)", "jnp.sum(likelihood)"),
        ("bayes", "as_real(likelihood) * as_real(prior) /", "as_real(likelihood) /"),
        ("diagnostic_test", "prior * positive)", "positive)"),
        ("binomial", "(n - k + 1) * p", "(n - k) * p"),
        ("normal_interval", "ndtr(b) - ndtr(a)", "ndtr(b)"),
    ],
    "network/forward": [
        ("forward_pass", "sigma.function(n[-1])", "sigma.function(-n[-1])"),
        ("logits", "activation=activation).n[-1]\n\n", 'activation="relu").n[-1]\n\n'),
        ("forward", 'option("cost", cost,', 'option("cost", "xe",'),
        ("loss", "return costs.averaged(", "return len(n) * costs.averaged("),
    ],
    "network/layers/dense": [("backprop", "s.sum(axis=0)", "s.mean(axis=0)")],
    "network/layers/convolution": [
        ("Convolution", "gradient.bias, folded", "gradient.bias, -folded")
    ],
    "network/layers/pooling": [("MaxPool", "jnp.where(wins,", "jnp.where(~wins,")],
    "network/activations": [
        ("ACTIVATIONS[name]", "4 * sigmoid_derivative", "2 * sigmoid_derivative")
    ],
    "network/costs": [
        ("COSTS[name].sensitivity", "-2 * sigmoid_derivative(n)", "-sigmoid_derivative(n)")
    ],
    "network/backprop": [("sensitivities", "derivative(n[i - 1])", "derivative(a[i])")],
    "network/attribution": [
        ("attribution.integrated_gradients", "input_gradient.mean(axis=0)", "input_gradient[0]"),
        ("attribution.influence", "query.a[i][0]) + 1)", "query.a[i][0]))"),
    ],
    "network/curvature/products": [
        ("curvature.hessian_product", "free.along(gradient, v)[1]", "free.along(gradient, v)[0]"),
        ("curvature.top_eigenvalues", "vectors * times(vectors)", "first * times(vectors)"),
    ],
    "network/curvature/kronecker": [
        (
            "curvature.kronecker_factors",
            "Factors(_outer(a, row_shares),",
            "Factors(-_outer(a, row_shares),",
        ),
        (
            "curvature.kronecker_solve",
            "return cho_solve(cho_factor(damped), right)",
            "return damped @ right",
        ),
        ("curvature.kfac", "kronecker_solve(factors, gradient, damping)", "gradient"),
    ],
    "network/curvature/inverse": [
        ("curvature.influence", "return -(s * change)", "return (s * change)")
    ],
    "network/layers/embedding": [("Embedding", ".at[a].get(", ".at[a // 16].get(")],
    "network/layers/attention": [("Attention", "if self.causal:", "if not self.causal:")],
    "network/layers/recurrent": [("GRU", "h = z * h + (1 - z) * c", "h = jnp.tanh(x_c)")],
    "network/_step": [("training.epoch", "(params), updates)", "(params), gradient)")],
    "network/training": [
        ("training.train", "return fitted.params,", "return params,"),
        ("training.accuracy", "n.argmax(axis=-1)", "n.argmin(axis=-1)"),
    ],
    "naive_bayes/bernoulli": [
        ("bernoulli.statistics", "by_class(rows.x <= 0,", "by_class(rows.x >= 0,"),
        ("bernoulli.fit", "[..., None])", "[..., None], outcomes=1)"),
    ],
    "naive_bayes/multinomial": [
        ("multinomial.fit", "value, pseudocount, words)", "value, pseudocount, 1)")
    ],
    "naive_bayes/gaussian": [
        ("gaussian.fit", "own.variance) + floor", "seen.m2 / (own.n - 1)) + floor"),
        ("gaussian.log_likelihoods", "2 * jnp.pi * variance", "2 * jnp.pi"),
    ],
    "naive_bayes/class_moments": [("gaussian.statistics", "by_class(d * d,", "by_class(abs(d),")],
    "naive_bayes/posterior": [
        ("posterior.log_posterior", "joint = log_prior + log_likelihood", "joint = log_likelihood"),
        ("posterior.log_evidence", "logsumexp(log_prior +", "jnp.max(log_prior +"),
    ],
    "geometry/volume": [
        ("inner_share", "jnp.exp(_log_inner_share(epsilon, d))", "inner_share_bound(epsilon, d)"),
        (
            "inner_share_bound",
            "-as_real(epsilon) * as_real(d)",
            "-as_real(epsilon) * (as_real(d) - 1)",
        ),
        (
            "shell_share",
            "-jnp.expm1(_log_inner_share(epsilon, d))",
            "1 - inner_share(2 * epsilon, d)",
        ),
        ("simulate_shell_share", "words.min()", "words.mean()"),
        ("log_ball_volume", "gammaln(d / 2 + 1)", "gammaln(d / 2)"),
        ("neighbourhood_side", "(1 / as_real(d))", "(1.1 / as_real(d))"),
    ],
    "geometry/distance": [
        ("norm", "powers ** (1 / p)", "powers ** (1 / 2)"),
        ("corner_distance", "(1 / as_real(p))", "(1 / 2)"),
        ("relative_spread", "7 / (20 *", "7 / (10 *"),
        (
            "simulate_distance",
            "_distances(key, d, points, p)[0]",
            "_distances(key, d, points, p)[0] ** 2",
        ),
        (
            "simulate_contrast",
            "distances.min() / distances.max()",
            "distances.min() / distances.mean()",
        ),
    ],
    "geometry/neighbours": [
        (
            "neighbours.search",
            "(norm(gaps, p), indices)",
            "(norm(gaps, 1), indices)",
        ),
        ("neighbours.vote", "tally(labels, jnp", "tally(0 * labels, jnp"),
    ],
    "anonymity/occupancy": [
        ("loner_probability", "jnp.exp(xlog1py(n - 1, -1 / d))", "jnp.exp(xlog1py(n, -1 / d))"),
        ("loners_mean", "as_real(people) * loner", "as_real(buckets) * loner"),
        ("loners_variance", "+ m * ((n - 1)", "+ 0 * ((n - 1)"),
        ("loners_at_most", "d - loners - crowds", "d - loners"),
        ("buckets_holding", "d * binomial(n,", "d * binomial(n - 1,"),
        ("group_at_most", "binomial(n - 1, 1 / d, checks", "binomial(n, 1 / d, checks"),
        ("guess_probability", "xlog1py(n, -1 / d)) / n", "xlog1py(n - 1, -1 / d)) / n"),
    ],
    "anonymity/tuned/strata": [
        ("simulate_loners", "return xp.concatenate(batches)", "return xp.concatenate(batches) + 1"),
        ("crowds.simulate", "blocks[block] * (last + 1.0)", "1.0 / cuts[block]"),
    ],
    "anonymity/simulation": [
        (
            "simulate_buckets_holding",
            "(people,), buckets)\n        return",
            "(people,), buckets - 99)\n        return",
        )
    ],
    "anonymity/crowds": [
        ("crowds.laws", "mass, p = distinct * blocks,", "mass, p = blocks / blocks.sum(),"),
    ],
    "anonymity/pitman_yor": [("pitman_yor.fit", "gammaln(sizes - alpha)", "gammaln(sizes)")],
    "anonymity/population": [("population.uniqueness", "seen * survival.share\n", "seen\n")],
    "sampling": [
        ("bernoulli", "word < digits[0],", "word > digits[0],"),
        ("normal", "ndtri(u / 2)", "ndtri(u / 2.1)"),
    ],
    "montecarlo/_running": [("estimate", "= sums.origin + offset,", "= sums.origin + 2 * offset,")],
    "montecarlo/subset": [
        ("tail_probability", "jnp.sqrt(1 - stride**2) * z", "(1 - stride**2) * z"),
    ],
    "montecarlo/_long_runs": [
        ("outcomes", "high + (low < first), low", "high + (low < first), low % 16"),
    ],
}
FAULTS = {
    name: (f"justenough_jax/{file}.py", old, new)
    for file, faults in PLANTED.items()
    for name, old, new in faults
}


def claimed():
    """Each function that the docs say an experiment checks, and that experiment."""
    page = (CHECKOUT / "docs/formulas.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\|.*?\| (`.*`) \| `(\w+)` \|$", page, re.M)
    return {
        name: experiment
        for functions, experiment in rows
        for name in re.findall(r"`([^`(]+)[^`]*`", functions)
    }


def with_fault(name):
    """The function's file, and its text once the fault is in it."""
    file, old, new = FAULTS[name]
    source = (CHECKOUT / file).read_text(encoding="utf-8")
    assert source.count(old) == 1, f"{name}: {old!r} is not in {file} exactly once"
    return file, source.replace(old, new)


def failing_claims(experiment, fault=None):
    with tempfile.TemporaryDirectory() as copy:
        for folder in ("justenough_jax", "experiments"):
            shutil.copytree(
                CHECKOUT / folder, Path(copy, folder), ignore=shutil.ignore_patterns("__pycache__")
            )
        if fault:
            file, source = with_fault(fault)
            Path(copy, file).write_text(source, encoding="utf-8")
        command = [sys.executable, "-m", "justenough_jax", "reproduce", experiment, "--json"]
        done = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    claims = json.loads(done.stdout or "{}").get("claims")
    if claims is None:
        return None
    return [c["name"] for c in claims if not c["holds"]]


def main(names):
    checks = {
        name: experiment for name, experiment in claimed().items() if name in names or not names
    }
    if unknown := set(names) - set(checks):
        sys.exit(f"No experiment claims to check {', '.join(unknown)}.")
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(os.cpu_count()) as pool:
        os.environ["XDG_CACHE_HOME"] = cache
        experiments = sorted(set(checks.values()))
        for experiment, failed in zip(
            experiments, pool.map(failing_claims, experiments), strict=True
        ):
            if failed != []:
                sys.exit(f"{experiment} fails with no fault planted: {failed}")
        caught = 0
        for name, failed in zip(
            checks, pool.map(failing_claims, checks.values(), checks), strict=True
        ):
            caught += bool(failed)
            verdict = failed[0] if failed else "IT CRASHED" if failed is None else "NO CLAIM FAILED"
            print(f"{name:34}{checks[name]:22}{verdict}", flush=True)
    print(f"{caught} of {len(checks)} faults made a claim fail.")
    return int(caught < len(checks))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
