import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as peer

from justenough_jax.apps.model import metrics
from justenough_jax.data import splits
from justenough_jax.estimators import calibration

RNG = np.random.default_rng(0)


def draw(probabilities):
    return (probabilities.cumsum(axis=1) < RNG.random((len(probabilities), 1))).sum(axis=1)


@pytest.mark.parametrize("classes", [2, 4])
def test_against_scikit_learn(classes):
    p = RNG.dirichlet(np.ones(classes), 500)
    truth, guess = draw(p), p.argmax(axis=1)
    found = metrics.measure(p, guess, truth, list("abcd")[:classes])
    interval = stats.binomtest(int((truth == guess).sum()), 500).proportion_ci(method="wilson")
    precision, recall, *_ = peer.precision_recall_fscore_support(truth, guess, average=None)
    assert found["accuracy_interval"] == pytest.approx(interval, rel=1e-6)
    assert found["log_loss"] == pytest.approx(peer.log_loss(truth, p))
    assert found["mcc"] == pytest.approx(peer.matthews_corrcoef(truth, guess))
    assert found["confusion"] == peer.confusion_matrix(truth, guess).tolist()
    assert [x["precision"] for x in found["classes"].values()] == pytest.approx(precision)
    assert [x["recall"] for x in found["classes"].values()] == pytest.approx(recall)
    assert found["auc"] == (
        pytest.approx(peer.roc_auc_score(truth, p[:, 1])) if classes == 2 else None
    )


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    found = metrics.measure(
        np.tile([0.95, 0.05], (4, 1)), np.zeros(4, int), np.array([0, 0, 0, 1]), "ab"
    )
    assert found["calibration"]["error"] == pytest.approx(0.2)


def test_calibration_recovers_a_temperature_and_offsets():
    honest = RNG.normal(size=(40_000, 3)) * 2
    found = calibration.fit(
        50 * (honest - [0, 1, -1]), draw(special.softmax(honest, axis=1)), offsets=True
    )
    error = 4 * np.sqrt(10 / 40_000)  # each row's Fisher information is above 1/10
    assert found.temperature == pytest.approx(50, rel=error)
    assert found.offsets == pytest.approx([0, 1, -1], abs=error)


def test_a_faultless_validation_set_does_not_make_the_model_certain():
    scores = np.tile([[4.0, 0], [0, 4]], (9, 1))
    found = calibration.fit(scores, np.arange(18) % 2, offsets=False)
    assert np.exp(found.log_probabilities(scores)).max() == pytest.approx(19 / 20, rel=1e-3)


def test_a_split_keeps_each_class_in_proportion_and_each_group_whole():
    labels = np.repeat([0, 1, 2], [100, 20, 1])
    assert np.bincount(labels[splits.hold_out(labels, 0.2, seed=0)[1]]).tolist() == [20, 4]
    groups = np.arange(121) // 4
    kept, held = splits.hold_out(labels, 0.2, seed=0, groups=groups)
    assert len(held) == 24
    assert not set(groups[kept]) & set(groups[held])
