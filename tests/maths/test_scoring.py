import numpy as np

from netviz.maths.scoring import IGNORED, NO_ANSWER, answers, rows_right, scores


def test_a_bit_is_1_only_above_the_threshold_and_nan_answers_nothing():
    outputs = np.array([[0.5, 0.51, np.nan, -0.1]])
    assert answers("bits", outputs).tolist() == [[0, 1, NO_ANSWER, 0]]
    assert answers("bits", outputs, threshold=0).tolist() == [[1, 1, NO_ANSWER, 0]]


def test_whole_answers_and_bits_are_counted_apart():
    outputs, targets = np.array([[0.9, 0.9], [0.9, 0.1]]), np.ones((2, 2))
    assert scores("bits", outputs, targets) == {"accuracy": 0.5, "bit_accuracy": 0.75}
    assert rows_right("bits", np.stack([outputs, 1 - outputs]), targets).tolist() == [
        [True, False],
        [False, False],
    ]


def test_a_diverged_model_is_not_right_about_class_0():
    outputs = np.array([[np.nan, np.nan], [2, 1]])
    assert scores("classes", outputs, np.array([0, 0])) == {"accuracy": 0.5}


def test_ignored_labels_count_neither_way():
    targets = np.array([[1, IGNORED], [2, 3], [IGNORED, IGNORED]])
    found = scores("labels", np.array([[1, 7], [2, 0], [0, 0]]), targets)
    assert found == {"accuracy": 0.5, "label_accuracy": 2 / 3}


def test_real_values_have_no_accuracy():
    assert scores("values", np.ones((2, 1)), np.ones((2, 1))) == {}
