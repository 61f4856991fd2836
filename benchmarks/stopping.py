"""From "Outputs off", or from a trip's cause, to a drive of 0 V, on the emulators in real time."""

import tempfile
import time
from pathlib import Path

import numpy as np

import labctl
from labctl_sim.emulators.emulation import Emulation

from .measuring import report
from .window import open_privately, spin

TRIALS = 20


class Steady(labctl.Experiment):
    lock_in: bool = False

    def plan(self):
        yield labctl.Set(bias=2)
        drive = 189e3, 0.2, 60
        yield labctl.Measure(*drive) if self.lock_in else labctl.Play(labctl.tone(*drive))


def main(options):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, Emulation() as emulation:
        (path := Path(folder) / "bench.toml").write_text(emulation.text, "utf-8")
        _, window = open_privately(folder, path)
        world, smu = emulation.world, emulation.served["bias"].emulator
        leak = world.device.readout.leak

        def trials(what, cause, target, experiment=Steady, **settings):
            delays = []
            for _ in range(TRIALS):
                window.session.launch(
                    lambda bench: bench.start(experiment, realtime=True, out=folder, **settings)
                )
                emulation.history.clear()
                spin(lambda: any(c.level for c in emulation.history if c.role != "bias"))
                until = time.time() + rng.uniform(0.6, 0.9)
                spin(lambda until=until: time.time() > until)
                with emulation.present():
                    start = time.time()
                cause()
                spin(lambda: not window.session.busy)
                drives = [c for c in emulation.history if c.role in ("daq", "generator")]
                last_on = max(n for n, change in enumerate(drives) if change.level)
                delays.append(1e3 * (drives[last_on + 1].wall - start))
                world.around.temperature, smu.resistance, leak.taps = 295, 3e10, readout
                world.around.pressure = world.targets.pressure = 100
            text = f"median {np.median(delays):.0f} ms, worst {max(delays):.0f} ms"
            report(what, text, *((f"{target} ms", max(delays) <= target) if target else ()))

        def amplify():
            leak.taps = np.array([22.0, 0])

        def vent():
            world.around.pressure = world.targets.pressure = 1900

        readout, click = leak.taps, window.toolbar.outputs_off.click
        trials(
            "Outputs off, with `digits` in the window",
            click,
            100,
            "digits",
            vdc=2,
            pressure=100,
            count=100,
        )
        trials("Outputs off, on the generator", click, 100, lock_in=True)
        trials("response beyond its limit", amplify, None)
        trials("compliance", lambda: emulation.inject("bias", "leak"), None)
        trials("pressure", vent, None)
        trials("temperature", lambda: setattr(world.around, "temperature", 400), None)
        window.close()
