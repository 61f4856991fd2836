"""It announces each phase. As a script: BENCH PHASE [TIME_LIMIT], giving the worker's id."""

import atexit
import gc
import sys

import labctl
import labctl.engine.ipc.worker_client
from labctl.core.events import Block, Notice, Paused, Readings

PHASES = ("set-up", "ramp", "streaming", "pause", "shutdown")


class Phased(labctl.Experiment):
    count: int = 200

    def plan(self):
        yield labctl.Set(bias=8)
        for _ in range(self.count):
            yield labctl.Play(labctl.tone(189e3, 0.2, 0.05))


class Herald:
    """A listener that calls `act` once, when the run is in `phase`."""

    def __init__(self, phase, act):
        self.phase, self.act, self.job = phase, act, None
        self._played = False

    def start(self, bench, experiment=Phased):
        count = 2 if self.phase == "shutdown" else 200
        self.job = bench.start(experiment, count=count, realtime=True, out="run.h5")
        return self.job

    def __call__(self, event):
        match event:
            case Notice(text) if text.startswith("Plan checked"):
                self._now("set-up")
            case Readings({"bias": volts}) if 2 < volts < 7:
                self._now("shutdown" if self._played else "ramp")
            case Block():
                self._played = True
                self._now("streaming")
                if self.phase == "pause":
                    self.job.pause()
            case Paused(True):
                self._now("pause")

    def _now(self, phase):
        if phase == self.phase:
            self.phase = None
            self.act()


if __name__ == "__main__":
    # As the command line does, to leave sooner.
    atexit.register(gc.freeze)
    if sys.argv[3:]:
        labctl.engine.ipc.worker_client.FRONT_TIME_LIMIT = float(sys.argv[3])
    herald = Herald(sys.argv[2], lambda: print(bench.worker_pid, flush=True))
    with labctl.Bench(sys.argv[1], herald) as bench:
        try:
            herald.start(bench).wait()
        except KeyboardInterrupt:
            sys.exit(130)
