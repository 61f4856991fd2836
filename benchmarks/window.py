"""Digits in real time with the window open. Uses the display, or draws off screen without one."""

import os
import sys
import tempfile
import time

import numpy as np
import psutil

import labctl

from .measuring import report

SECONDS_AN_IMAGE = 0.2778


def main(options):
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from labctl.gui.application import make_application

    application, window = make_application(None)
    count = max(20, round(60 * options.minutes / SECONDS_AN_IMAGE))
    with tempfile.TemporaryDirectory() as folder:
        watch = _watch(application, window, count, folder)
        run = labctl.load(watch.path)
        window.close()
        plays, envelope = run.read("plays"), run.read("envelope")
        started = next(entry for entry in run.journal() if entry.get("text") == "daq.start()")

    # The stream's clock is the wall clock, from the moment the DAQ started.
    last_samples = started["wall"] + plays["time"] + plays["duration"] - plays["time"][0]
    whole = run.status == "finished" and len(plays["unit"]) == count
    longest = np.diff(envelope["time"]).max()
    measured = f"{run.status}; rows at most {longest * 1e6:.0f} us apart"
    report(f"{count:,} images, no sample lost", measured, "50 us", whole and longest < 50.1e-6)
    delays = 1e3 * (np.array([watch.shown[n + 1] for n in range(count)]) - last_samples)
    measured = f"median {np.median(delays):.0f} ms, worst {delays.max():.0f} ms"
    report("last sample to prediction on screen", measured, "150 ms", delays.max() <= 150)
    edges = np.arange(last_samples[0], last_samples[-1])
    frames = np.histogram(watch.frames, edges)[0]
    measured = f"mean {frames.mean():.0f}, worst second {frames.min()}"
    report("frames a second", measured, "30", frames.min() >= 30)
    times, *sizes = np.array(watch.memory).T
    settled = (times > last_samples[count // 10]) & (times < last_samples[-1])
    for name, size in zip(("window", "worker"), sizes, strict=True):
        first, last = size[settled][[0, -1]] / 1e6
        measured = f"{first:.0f} MB, then {last:.0f} MB"
        report(
            f"memory of the {name}, at 10% and the end", measured, "within 10%", last < 1.1 * first
        )


def _watch(application, window, count, folder):
    from qtpy.QtCore import QEvent, QObject, QTimer

    class Watch(QObject):
        def __init__(self):
            super().__init__()
            self.frames, self.memory, self.shown = [], [], {}
            self.processes = psutil.Process(), psutil.Process(window.bench.worker_pid)

        def eventFilter(self, watched, event):
            if event.type() == QEvent.Type.Paint and watched is not window:
                self.frames.append(time.time())
            if event.type() == QEvent.Type.UpdateRequest:
                QTimer.singleShot(0, self.after_painting)
            return False

        def after_painting(self):
            if images := window.results.values.get("images"):
                for number in range(len(self.shown) + 1, int(images.text()) + 1):
                    self.shown[number] = time.time()

        def every_second(self):
            self.memory.append([time.time(), *(p.memory_info().rss for p in self.processes)])
            if job.ended and not window.job:
                self.path = job.path
                application.exit()

    watch = Watch()
    window.scope.canvas.viewport().installEventFilter(watch)
    window.installEventFilter(watch)
    window.launcher.choose("digits")
    window.launcher.form.editors["count"].setText(str(count))
    window.launcher.options.editors["out"].setText(folder)
    window.launcher.options.editors["realtime"].setChecked(True)
    window.toolbar.start.click()
    job = window.job
    timer = QTimer(interval=1000)
    timer.timeout.connect(watch.every_second)
    timer.start()
    application.exec()
    timer.stop()
    return watch
