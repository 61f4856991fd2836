"""The accelerometer's extractor on 2,000 unseen simulated parts, beside the fit and sbi."""

import contextlib
import io
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from labctl.devices.accelerometer.model import Accelerometer, ReleaseTest, Tolerances
from labctl.devices.accelerometer.release_test import ReleaseModel
from labctl.uq import NETWORKS, Extractor, Options
from labctl.uq.device_model import draw_parts, fit_parts
from labctl.uq.metrics import Z95, coverage, nrmse
from labctl.uq.training import Trainer

from .measuring import median_times, report, time_command

MODEL = ReleaseModel(Accelerometer(), ReleaseTest(), noise=0.1)
PARTS = 2000


def lot(model=MODEL, count=PARTS, seed=1000, **changes):
    model = replace(model, design=model.design.model_copy(update=changes))
    return draw_parts(model, count, np.random.default_rng(seed))


def train(data, **settings):
    return Trainer(Options(segments=4, **settings)).on_labelled(data).calibrated


def span(shares):
    return f"{np.min(shares):.1%} to {np.max(shares):.1%}"


def sbi_posterior(data, components):
    """Neural posterior estimation with sbi's defaults, on all samples or on leading components."""
    import torch
    from sbi.inference import NPE
    from sklearn.decomposition import PCA

    torch.manual_seed(0)
    summary = PCA(components).fit(data.transients).transform if components else np.asarray
    mean, scale = data.targets.mean(axis=0), data.targets.std(axis=0)

    def tensor(values):
        return torch.as_tensor(values, dtype=torch.float32)

    # It logs to the working folder.
    with (
        contextlib.redirect_stdout(io.StringIO()),
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
    ):
        inference = NPE(show_progress_bars=False)
        targets, summaries = (data.targets - mean) / scale, summary(data.transients)
        inference.append_simulations(tensor(targets), tensor(summaries)).train()
        posterior = inference.build_posterior()

    def samples(transient):
        x = tensor(summary(transient[np.newaxis]))
        return mean + scale * posterior.sample((1000,), x=x, show_progress_bars=False).numpy()

    return samples


def on_the_model(extractor, test):
    found, fit = extractor.predict(test.transients), fit_parts(MODEL, test.transients)
    ours, limit = (nrmse(each.estimate, test.targets).mean() for each in (found, fit))
    linear = nrmse(extractor.stored.calibrated.baseline(test.transients), test.targets).mean()
    report(
        "On the model: NRMSE",
        f"{ours:.5f}; fit {limit:.5f}; linear {linear:.4f}",
        "1.1 times",
        ours <= 1.1 * limit,
    )
    widths = (found.high - found.estimate).mean(axis=0) / (Z95 * fit.deviation.mean(axis=0))
    report("  widest interval over the fit's", f"{widths.max():.2f}", "1.25", widths.max() <= 1.25)
    report("  coverage, by target", span(coverage(found.low, found.high, test.targets)))
    flagged = np.mean(found.verdict != "trusted")
    report("  good parts flagged", f"{flagged:.2%}", "2%", flagged <= 0.02)


def from_labelled_parts(test):
    errors = {}
    for count in (100, 200, 400):
        covered, misses = [], []
        for seed in range(10):
            extractor = train(lot(count=count, seed=seed), seed=seed)
            estimate, deviation = extractor.predict(test.transients)
            covered.append(np.mean(abs(estimate - test.targets) <= Z95 * deviation, axis=0))
            misses.append(nrmse(estimate, test.targets).mean())
        covered, errors[count] = np.mean(covered, axis=0), misses[0]
        measured = f"NRMSE {np.mean(misses):.4f}; coverage {span(covered)}"
        report(
            f"{count} labelled parts, ten trainings",
            measured,
            "93 to 97%",
            all(abs(covered - 0.95) <= 0.02),
        )
    data, peers = lot(count=200, seed=0), []
    for components in (None, 4, 5):
        samples = sbi_posterior(data, components)
        means, lows, highs = np.swapaxes(
            [
                [drawn.mean(axis=0), *np.quantile(drawn, [0.025, 0.975], axis=0)]
                for drawn in map(samples, test.transients)
            ],
            0,
            1,
        )
        peers.append(nrmse(means, test.targets).mean())
        measured = f"NRMSE {peers[-1]:.4f}; coverage {span(coverage(lows, highs, test.targets))}"
        report(f"  sbi from 200, on {components or 'no'} principal components", measured)
    ratio = errors[200] / min(peers)
    report(
        "  labctl from the same 200, over sbi's best",
        f"{errors[200]:.4f}: {ratio:.2f}",
        "0.5",
        ratio <= 0.5,
    )
    for method in NETWORKS:
        estimate, deviation = train(data, method=method).predict(test.transients)
        covered = np.mean(abs(estimate - test.targets) <= Z95 * deviation, axis=0)
        report(
            f"  {method} from the same 200",
            f"NRMSE {nrmse(estimate, test.targets).mean():.4f}; coverage {span(covered)}",
        )
    return samples


def on_odd_parts(extractor):
    for name, gas_factor in (("B", 1.6), ("C", 2.2)):
        test = lot(gas_factor=gas_factor)
        found = extractor.predict(test.transients)
        flagged, covered = (
            np.mean(found.verdict != "trusted"),
            coverage(found.low, found.high, test.targets),
        )
        measured = f"{flagged:.1%} flagged; coverage {span(covered)}"
        report(f"Condition {name}", measured, "99%, 93%", flagged >= 0.99 and covered.min() >= 0.93)
    test = lot(replace(MODEL, noise=3 * MODEL.noise))
    found = extractor.predict(test.transients)
    lost, covered = (
        np.mean(found.verdict == "rejected"),
        coverage(found.low, found.high, test.targets),
    )
    measured = f"{lost:.1%} rejected; coverage {span(covered)}"
    report("Three times the noise", measured, "5%, 90%", lost <= 0.05 and covered.min() >= 0.9)


def on_miscalibrated_benches():
    """Each of 100 benches has its errors drawn evenly within the default tolerances."""
    stated = Tolerances()
    bounds = np.array([stated.gain, stated.offset / 0.1, stated.drive, stated.delay])
    extractor = Extractor(model=replace(MODEL, tolerances=tuple(bounds))).fit()
    covered = []
    for seed in range(100):
        errors = np.random.default_rng(seed).uniform(-bounds, bounds)
        test = lot(replace(MODEL, errors=tuple(errors)), PARTS // 10, seed)
        found = extractor.predict(test.transients)
        covered.append(coverage(found.low, found.high, test.targets))
    means = np.mean(covered, axis=0)
    measured = f"coverage {span(means)}; worst bench {np.mean(covered, axis=1).min():.0%}"
    report("Benches within their tolerances", measured, "93%", means.min() >= 0.93)


def speeds(extractor, test, sbi_samples):
    good, leaky = test.transients[:1], lot(count=1, gas_factor=1.6).transients
    jobs = {
        "ours": lambda: extractor.predict(good),
        "refit": lambda: extractor.predict(leaky),
        "sbi": lambda: sbi_samples(good[0]),
    }
    times = median_times(jobs, 50)
    ratio = times["sbi"] / times["ours"]
    report(
        "One part, with its verdict",
        f"{times['ours'] * 1e6:.0f} us; sbi takes {ratio:.0f} times that",
        "20",
        ratio >= 20,
    )
    report("A refit", f"{times['refit'] * 1e3:.1f} ms", "3 ms", times["refit"] <= 3e-3)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        taken, _ = time_command("run", "train-extractor", "--out", "extractor.h5")
        report("Command line: train-extractor", f"{taken:.1f} s", "20 s", taken <= 20)
        many = lot(count=100_000).transients
        np.save("parts.npy", many)
        np.savetxt("parts.csv", many, "%.3f", ",")
        del many
        for path in sorted(Path().glob("parts.*")):
            taken, _ = time_command("run", "extract", "--file", path, "--extractor", "extractor.h5")
            report(
                f"Command line: extract, 100,000 parts in {path.suffix}",
                f"{taken:.1f} s",
                "10 s",
                taken <= 10,
            )


def main(options):
    warnings.filterwarnings("ignore", message="No prior was passed")
    warnings.filterwarnings("ignore", message="The intervals are for an exactly calibrated")
    with threadpool_limits(1):
        extractor, test = Extractor(model=MODEL).fit(), lot()
        on_the_model(extractor, test)
        sbi_samples = from_labelled_parts(test)
        on_odd_parts(extractor)
        on_miscalibrated_benches()
        speeds(extractor, test, sbi_samples)
