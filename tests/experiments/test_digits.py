import numpy as np
import pytest
from mlxtend.data import mnist_data

import labctl
from labctl.core.events import Live
from labctl_experiments import mnist


def test_the_tuned_beam_beats_its_control(bench, events):
    run = bench.run("digits", count=1000, seed=1)
    results, table = run.results, run.read("images")
    assert results["accuracy"] > 0.94
    assert 0.87 < results["accuracy_without_device"] < results["accuracy"] - 0.03
    assert results["bench_time"] == pytest.approx(1000 * 1760 * 30 / (1.005 * 189_146))
    assert run.streams["nodes"].rows == 1000 * 1760
    right = table["label"] == table["live_prediction"]
    # Had it learned from an image before predicting it, it would start out perfect.
    assert right[:20].mean() < 0.6
    assert right[-300:].mean() > 0.88
    assert len(events.of(Live)) == 1001


def test_the_papers_protocol_with_binary_images(bench):
    run = bench.run("digits", count=100, protocol="paper", binary=True, seed=1)
    assert run.results["accuracy"] > 0.5
    assert set(run.read("nodes")["drive"]) == {0, 1.5}
    assert run.streams["nodes"].rows == 100 * 440
    assert run.read("plays")["frequency"] == pytest.approx(189_500)
    assert run.results["bench_time"] == pytest.approx(100 * 440 * 1500 / (2 * np.pi * 189_500))


def test_the_score_comes_through_the_device(bench_file):
    path = bench_file(add="[setups.beam.simulation]\ngain = 0\nfeedthrough = 0\n")
    results = labctl.run("digits", bench=path, count=100, seed=1).results
    assert results["accuracy"] < 0.25 < 0.6 < results["accuracy_without_device"]


def test_a_draw_is_real_balanced_and_shuffled():
    indices, images, labels = mnist.draw(205, np.random.default_rng(0))
    all_images, all_labels = mnist_data()
    np.testing.assert_array_equal(images.reshape(205, -1), all_images[indices])
    np.testing.assert_array_equal(labels, all_labels[indices])
    assert len(set(indices)) == 205
    assert set(np.bincount(labels)) == {20, 21}
    assert abs(np.corrcoef(labels, np.arange(205))[0, 1]) < 0.2
