"""The metrics of a classifier, by scikit-learn."""

import numpy as np
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve


def calibration_error(came_true, probabilities):
    observed, expected = calibration_curve(came_true, probabilities, n_bins=10)
    sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], probabilities))
    return np.average(abs(observed - expected), weights=sizes[sizes > 0])


def two_class_scores(truth, probabilities):
    said = probabilities > 0.5
    return {
        "accuracy": sk.accuracy_score(truth, said),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, said),
        "roc_auc": sk.roc_auc_score(truth, probabilities),
        "average_precision": sk.average_precision_score(truth, probabilities),
        "sensitivity": sk.recall_score(truth, said),
        "specificity": sk.recall_score(truth, said, pos_label=0),
        "precision": sk.precision_score(truth, said, zero_division=0),
        "f1": sk.f1_score(truth, said),
        "brier": sk.brier_score_loss(truth, probabilities),
        "ece": calibration_error(truth, probabilities),
    }
