"""The window: streaming, drawing and browsing. Without a display it draws off screen."""

import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import labctl

from .measuring import median_times, report

SECONDS_AN_IMAGE = 0.2778
RUNS = 10_000
STREAMED = {"digits": ("count", (30, 300, 3000)), "sweep": ("points", (40, 401, 4010))}


class LongTone(labctl.Experiment):
    def plan(self):
        yield labctl.Set(bias=30, pressure=100)
        for _ in range(460):
            yield labctl.Play(labctl.tone(189_150, 0.1, 1))


class Nothing(labctl.Experiment):
    def analyse(self, recording):
        yield labctl.Result()


def main(options):
    with tempfile.TemporaryDirectory() as folder:
        _, window = open_privately(folder)
        window.resize(1366, 700)
        spin(lambda: window.session.connected and _is_idle(window))
        digits(window, folder, options.minutes)
        streaming(window, folder)
        drawing(window)
        long_run(window, Path(folder) / "long" / "long.h5")
        many_runs(window, Path(folder) / "many")
        window.close()


def use_any_display():
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


def open_privately(folder, bench_file=None):
    """The application and a window that leaves the user's own settings alone."""
    use_any_display()
    os.environ["LABCTL_STATE"] = str(folder)
    from labctl.gui import check_system

    check_system()
    from labctl.gui.application import make_application

    return make_application(bench_file)


def spin(done):
    """Run the event loop until `done()`. Returns the longest time for which it did not turn."""
    from qtpy.QtCore import QEventLoop, QTimer

    def look():
        turns.append(time.perf_counter())
        if done():
            loop.quit()

    loop, timer, turns = QEventLoop(), QTimer(interval=2), [time.perf_counter()]
    timer.timeout.connect(look)
    timer.start()
    loop.exec()
    timer.stop()
    return np.diff(turns).max()


def _is_idle(window):
    from labctl.gui.background_task import BackgroundTask

    return not any(task.busy for task in window.findChildren(BackgroundTask))


def _timed(window, act):
    """Seconds until all is on the screen, and the longest of them in which the window was deaf."""
    start = time.perf_counter()
    act()
    deaf = max(time.perf_counter() - start, spin(lambda: _is_idle(window)))
    window.repaint()
    return time.perf_counter() - start, deaf


def streaming(window, folder):
    """As fast as the simulated bench can go. Python's run has a worker of its own, as warm."""
    with labctl.Bench(listener=lambda _: None) as bench:
        for name, (parameter, sizes) in STREAMED.items():
            for turn, size in enumerate((sizes[0], *sizes)):
                settings = {parameter: size, "out": folder, "seed": 1, "realtime": False}
                start = time.perf_counter()
                bench.run(name, **settings).path.unlink()
                alone = time.perf_counter() - start
                taken, deaf, peak = _streamed(window, name, settings)
                # The first turn is for the imports.
                if turn:
                    times = f"{taken:.2f} s, Python {alone:.2f} s: {taken / alone:.2f}x"
                    measured = f"{times}; deaf {1e3 * deaf:.0f} ms; {peak:.0f} MB"
                    report(f"{name}, {parameter} {size:,}", measured)


def _streamed(window, name, settings):
    """Seconds from Start to the last plot, the longest of them deaf, and the peak in megabytes."""
    from qtpy.QtCore import QTimer

    launcher, session, peaks = window.launcher, window.session, []
    processes = psutil.Process(), psutil.Process(session.bench.worker_pid)

    def weigh():
        peaks.append(sum(each.memory_info().rss for each in processes) / 1e6)

    launcher.load(name, settings, afresh=True)
    spin(lambda: launcher.kind and not launcher.run_preview.busy)
    (timer := QTimer(interval=100)).timeout.connect(weigh)
    timer.start()
    start = time.perf_counter()
    launcher.run(seed=str(settings["seed"]))
    deaf = spin(lambda: not (session.busy or window.experiment.busy))
    window.repaint()
    taken = time.perf_counter() - start
    timer.stop()
    weigh()
    run = window.experiment.next_steps.run
    assert run.status == "finished"
    spin(lambda: _is_idle(window))
    run.path.unlink()
    return taken, deaf, max(peaks)


def drawing(window):
    """A noisy trace that grows by 5,000 points a second."""
    from labctl.gui.plots.downsampling import downsampled

    def frame(plot, overview):
        view.draw([plot], [overview])
        view.charts[0].canvas.viewport().repaint()

    view, rng = window.experiment.plots, np.random.default_rng(0)
    frames, thinnings = {}, {}
    for seconds in (1, 60, 3600):
        x = np.arange(5000 * seconds) / 5000
        plot = labctl.Plot("", [labctl.Line(x, rng.normal(size=len(x)))])

        frames[seconds] = partial(frame, plot, downsampled(plot))
        thinnings[seconds] = partial(downsampled, plot)
    _timed(window, frames[1])
    costs = median_times(frames, 20)
    measured = ", ".join(f"{1e3 * cost:.1f} ms" for cost in costs.values())
    met = costs[3600] < 1.25 * costs[1]
    report("a frame after a second, a minute and an hour", measured, "within 25%", met)
    measured = ", ".join(f"{1e3 * cost:.1f} ms" for cost in median_times(thinnings, 5).values())
    report("downsampling those, off the window's thread", measured)


def long_run(window, path):
    path.parent.mkdir()
    window.session.launch(lambda bench: bench.start(LongTone, raw=True, out=path))
    spin(lambda: not window.session.busy)
    viewer = window.runs.viewer

    def opened():
        window.show_run(path)
        spin(lambda: window.runs.runs)
        viewer.source.setCurrentText("raw: counts")
        viewer.source.activated.emit(0)

    taken, _ = _timed(window, opened)
    size = path.stat().st_size / 1e9
    report(f"open {size:.1f} GB, to its raw samples on screen", f"{taken:.2f} s", "1 s", taken < 1)
    box = viewer.plots.charts[0].box

    def zoom():
        box.scaleBy(x=0.8)
        box.sigRangeChangedManually.emit([True, False])

    times = [1e3 * _timed(window, zoom)[0] for _ in range(60)]
    measured = f"median {np.median(times):.0f} ms, worst {max(times):.0f} ms"
    report("each of 60 zooms, down to single samples", measured, "100 ms", max(times) < 100)


def many_runs(window, folder):
    os.environ["LABCTL_CACHE"] = str(folder.parent)
    folder.mkdir()
    first = labctl.run(Nothing, out=folder, sample="A1", note="After baking. " * 5).path
    for n in range(1, RUNS):
        shutil.copyfile(first, folder / f"{n}.h5")
        window.session.bench.pulse()
    browser = window.runs.browser
    taken, deaf = _timed(window, lambda: window.show_run(folder))
    count = len(browser.table.records)
    report(f"index {count:,} runs, once", f"{taken:.1f} s; deaf for at most {1e3 * deaf:.0f} ms")
    times = [_timed(window, lambda: window.show_run(folder))[0] for _ in range(5)]
    report("list them", f"median {np.median(times):.2f} s", "1 s", max(times) < 1)
    taken, _ = _timed(window, lambda: browser.search.setText("baking"))
    report("search them", f"{1e3 * taken:.0f} ms")


def digits(window, folder, minutes):
    count = max(20, round(60 * minutes / SECONDS_AN_IMAGE))
    watch = _watch(window, count, folder)
    run = labctl.load(watch.path)
    plays, envelope = run.read("plays"), run.read("envelope")
    started = next(entry for entry in run.journal() if entry.get("text") == "daq.start()")

    # The stream's clock is the wall clock, from the moment the DAQ started.
    last_samples = started["wall"] + plays["time"] + plays["duration"] - plays["time"][0]
    # A probe of the resonance plays before the first image.
    last_samples = last_samples[1:]
    whole = run.status == "finished" and len(last_samples) == count
    longest = np.diff(envelope["time"]).max()
    measured = f"{run.status}; rows at most {longest * 1e6:.0f} us apart"
    report(f"{count:,} images, no sample lost", measured, "50 us", whole and longest < 50.1e-6)
    delays = 1e3 * (np.array([watch.shown[n + 1] for n in range(count)]) - last_samples)
    worst = f"worst {delays.max():.0f} ms, at image {delays.argmax() + 1:,}"
    measured = f"median {np.median(delays):.0f} ms, {worst}"
    report("last sample to prediction on screen", measured, "150 ms", delays.max() <= 150)
    edges = np.arange(last_samples[0], last_samples[-1])
    frames = np.histogram(watch.frames, edges)[0]
    measured = f"mean {frames.mean():.0f}, worst second {frames.min()}"
    report("frames a second", measured, "30", frames.min() >= 30)
    times, *sizes = np.array(watch.saved_state).T
    settled = (times > last_samples[count // 10]) & (times < last_samples[-1])
    for name, size in zip(("window", "worker"), sizes, strict=True):
        first, last = size[settled][[0, -1]] / 1e6
        measured = f"{first:.0f} MB, then {last:.0f} MB"
        report(
            f"memory of the {name}, at 10% and the end", measured, "within 10%", last < 1.1 * first
        )


def _watch(window, count, folder):
    from qtpy.QtCore import QEvent, QObject, QTimer

    class Watch(QObject):
        def __init__(self):
            super().__init__()
            self.frames, self.saved_state, self.shown = [], [], {}
            self.path = None
            self.processes = psutil.Process(), psutil.Process(window.session.bench.worker_pid)

        def eventFilter(self, watched, event):
            if event.type() == QEvent.Type.Paint and watched is not window:
                self.frames.append(time.time())
            if event.type() == QEvent.Type.UpdateRequest:
                QTimer.singleShot(0, self.after_painting)
            return False

        def after_painting(self):
            if images := window.experiment.results.texts.get("images"):
                for number in range(len(self.shown) + 1, int(images) + 1):
                    self.shown[number] = time.time()

        def every_second(self):
            self.saved_state.append([time.time(), *(p.memory_info().rss for p in self.processes)])
            if job.ended and not window.session.busy:
                self.path = job.path

    watch = Watch()
    window.installEventFilter(watch)
    settings = {"count": count, "out": folder, "realtime": True}
    window.launcher.load("digits", settings, afresh=True, then=window.launcher.run)
    spin(lambda: window.experiment.response.charts)
    window.experiment.response.charts[0].canvas.viewport().installEventFilter(watch)
    job = window.session.job
    timer = QTimer(interval=1000)
    timer.timeout.connect(watch.every_second)
    timer.start()
    spin(lambda: watch.path)
    timer.stop()
    window.removeEventFilter(watch)
    return watch
