"""Why a model gave one row its label, as plain data that can be printed, drawn or sent as JSON."""

from functools import partial
from typing import Any

import jax
import numpy as np

from justenough_jax import devices
from justenough_jax.apps.model import evaluation, reading
from justenough_jax.apps.model.bayes import Bayes
from justenough_jax.apps.model.kinds import Model, Neighbourhood, Networks
from justenough_jax.data.table import DataTable
from justenough_jax.estimators.kernels import chunks
from justenough_jax.network import attribution

SHOWN = 8
STRONGEST = 12


def explain(
    model: Model, table: DataTable, row: int, training: DataTable | None = None
) -> dict[str, Any]:
    """The label is weighed against a `rival`: the truth if that differs, else the runner-up."""
    one = np.array([row])
    (probabilities,), (label,), features, read = evaluation.predict(model, table, rows=one)
    columns = {name: x.take(one) for name, x in reading.match(model.schema, table).items()}
    truth = None
    if model.schema.target in columns:
        (code,), names, _ = reading.label_codes(columns[model.schema.target], model.labels)
        truth = names[code] if code >= 0 else None
    rival = next(int(c) for c in np.argsort(-probabilities, kind="stable") if c != label)
    if truth in model.labels and truth != model.labels[label]:
        rival = model.labels.index(truth)

    explained: dict[str, Any] = {
        **read,
        "label": model.labels[label],
        "true_label": truth,
        "rival": model.labels[rival],
        "probabilities": dict(zip(model.labels, probabilities.tolist(), strict=True)),
        "values": {field.name: columns[field.name].cell(0) for field in model.schema.features},
    }
    one_hot = np.eye(len(model.labels), dtype=np.float32)
    direction = one_hot[label] - one_hot[rival]
    if isinstance(model.learned, Neighbourhood):
        return explained | _neighbours(model, model.learned, features)
    if isinstance(model.learned, Bayes):
        contributions = model.learned.contributions(features, direction)
        plain = [x.name for x in model.schema.features if x.kind != "text"]
        strongest = _strongest(contributions, {name: explained["values"][name] for name in plain})
        return explained | {
            "margin": sum(contributions.values()),
            "contributions": contributions,
            "strongest": strongest,
            "telling_words": telling_words(model),
        }
    assert isinstance(model.learned, Networks)
    x = model.learned.encoder.matrix(features)[0]
    explained |= _inputs(model, model.learned, x, direction) | _parts(
        model, model.learned, x, direction
    )
    explained["strongest"] = _strongest(explained["contributions"], explained["values"])
    if training is not None:
        explained |= _examples(model, model.learned, x, direction, training)
    return explained


def likelihoods(model: Model) -> dict[str, str]:
    """For naive Bayes, each column's likelihood."""
    return model.learned.likelihoods if isinstance(model.learned, Bayes) else {}


def telling_words(model: Model) -> dict[str, list[str]]:
    """For a model that reads text, the words that speak most for each class."""
    words = model.learned.mixed.telling_words(STRONGEST) if isinstance(model.learned, Bayes) else []
    return dict(zip(model.labels, words, strict=False))


def pictures(
    model: Model, explained: dict[str, Any], training: DataTable | None
) -> tuple[np.ndarray | None, dict[str, Any]]:
    """For a model of images: the one explained, and strips of those that the explanation names."""
    shape, strips = model.schema.image_shape, {}
    if not shape:
        return None, {}

    def strip(pixels: Any, listed: list[dict[str, Any]]) -> tuple[np.ndarray, list[str]]:
        return pixels.reshape(-1, *shape), [f"{x['label']} (#{x['row']})" for x in listed]

    if isinstance(model.learned, Neighbourhood):
        nearest = explained["neighbours"][:SHOWN]
        points = np.searchsorted(model.learned.origins, [x["row"] for x in nearest])
        strips["The nearest training images"] = strip(model.learned.knn.points[points], nearest)
    elif training is not None and "influential" in explained:
        rows = training.take(
            np.searchsorted(training.origins, [x["row"] for x in explained["influential"]])
        )
        strips["The training images that pushed that way"] = strip(
            reading.features(model.schema, rows).pixels, explained["influential"]
        )
    return np.array(list(explained["values"].values()), float).reshape(shape), strips


def _strongest(contributions: dict[str, float], values: dict[str, str]) -> list[tuple[str, float]]:
    """The largest contributions either way, each named with its column's value."""
    ranked = sorted(contributions.items(), key=lambda pair: -abs(pair[1]))[:STRONGEST]
    return [
        (f"{name} = {values[name] or 'missing'}" if name in values else name, share)
        for name, share in ranked
    ]


def _scaled(learned: Networks, x: np.ndarray) -> np.ndarray:
    return (x * np.float32(learned.ensemble.input_scale)).astype(np.float32)


def _inputs(
    model: Model, learned: Networks, x: np.ndarray, direction: np.ndarray
) -> dict[str, Any]:
    """Margins are in log odds: logits over the temperature."""
    ensemble, ends = learned.ensemble, (_scaled(learned, x), _scaled(learned, learned.baseline))
    each = [
        attribution.integrated_gradients(p, *ends, direction, ensemble.activation)
        for p in ensemble.networks()
    ]
    contributions: Any = np.mean(each, axis=0, dtype=np.float64) / ensemble.calibration.temperature
    if not model.schema.image_shape:
        contributions = np.bincount(
            learned.encoder.owners(), contributions, len(learned.encoder.encodings)
        )
    margin, at_baseline = ensemble.log_probabilities(np.float32([x, learned.baseline])) @ direction  # type: ignore[arg-type]
    names = (field.name for field in model.schema.features)
    return {
        "margin": margin,
        "baseline": at_baseline,
        "baseline_is": "a blank image" if model.schema.image_shape else "the average row",
        "contributions": dict(zip(names, contributions.tolist(), strict=True)),
    }


def _parts(model: Model, learned: Networks, x: np.ndarray, direction: np.ndarray) -> dict[str, Any]:
    """The hidden units and single weights that did most for the margin."""
    ensemble, networks = learned.ensemble, learned.ensemble.networks()
    scaled, scale = _scaled(learned, x), len(networks) * ensemble.calibration.temperature
    inputs = learned.encoder.input_names() or [f"pixel {x.name}" for x in model.schema.features]

    def unit(network: int, layer: int, index: int) -> str:
        if layer in (0, len(networks[0])):
            return f"output {model.labels[index]}" if layer else inputs[index]
        return f"unit {layer}.{index}" + (f" of network {network + 1}" if len(networks) > 1 else "")

    units: list[dict[str, Any]] = []
    weights: list[dict[str, Any]] = []
    for n, params in enumerate(networks):
        shares = attribution.weight_contributions(params, scaled, direction, ensemble.activation)
        contributions = jax.device_get(shares)
        for layer, (matrix, _) in enumerate(contributions):
            outgoing = matrix.sum(axis=1) / scale
            for j in _largest(outgoing) if layer else ():
                units.append({"unit": unit(n, layer, j), "share": float(outgoing[j])})
            for j, k in zip(*np.unravel_index(_largest(matrix.ravel()), matrix.shape), strict=True):
                ends = {"from": unit(n, layer, int(j)), "to": unit(n, layer + 1, int(k))}
                weight, share = float(params[layer].weights[j, k]), float(matrix[j, k] / scale)
                weights.append({**ends, "weight": weight, "share": share})
    return {
        name: sorted(shares, key=lambda each: -each["share"])[:SHOWN]
        for name, shares in (("units", units), ("weights", weights))
    }


def _examples(
    model: Model, learned: Networks, x: np.ndarray, direction: np.ndarray, training: DataTable
) -> dict[str, Any]:
    """The training rows that pushed hardest for the margin, and those most at odds."""
    y, _, _ = evaluation.true_labels(model.schema, training)
    rows = np.flatnonzero((y >= 0) & (y < len(model.labels)))
    matrix = learned.encoder.matrix(evaluation.features_for(model, training))
    ensemble = learned.ensemble
    options: dict[str, Any] = {"activation": ensemble.activation, "cost": ensemble.cost}

    def both(params: Any, rows: np.ndarray) -> tuple[Any, Any]:
        batch = _scaled(learned, matrix[rows]), np.eye(len(model.labels), dtype=np.float32)[y[rows]]
        push = attribution.influence(params, _scaled(learned, x), direction, *batch, **options)
        return push, attribution.self_influence(params, *batch, **options)

    origins = training.origins[rows]
    networks = devices.put(ensemble.networks())
    pushes, pulls = np.mean([chunks.over_rows(partial(both, p), rows) for p in networks], axis=0)
    return {
        name: [
            {
                "row": origins[i],
                "where": training.where(rows[i]),
                "label": model.labels[y[rows[i]]],
                "score": float(scores[i]),
            }
            for i in _largest(scores)
        ]
        for name, scores in (("influential", pushes), ("suspects", pulls))
    }


def _neighbours(model: Model, learned: Neighbourhood, features: reading.Features) -> dict[str, Any]:
    """Each neighbour contributes its one vote."""
    (distances,), (points,) = learned.knn.nearest(learned.encoder.matrix(features))
    neighbours = [
        {"row": learned.origins[i], "label": model.labels[learned.knn.labels[i]], "distance": far}
        for i, far in zip(points, distances.tolist(), strict=True)
    ]
    votes = {f"row {each['row']} ({each['label']})": 1 / len(neighbours) for each in neighbours}
    return {"neighbours": neighbours, "contributions": votes}


def _largest(values: np.ndarray) -> list[int]:
    return np.argsort(-values, kind="stable")[:SHOWN].tolist()
