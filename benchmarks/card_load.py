"""The NI driver streaming at 2 MS/s in real time, through nidaqmx, on the emulated card."""

import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import labctl

from .measuring import emulated_bench, report

RATE, BLOCK, SECONDS = 2e6, 50_000, 30


def main(options):
    with tempfile.TemporaryDirectory() as folder, emulated_bench(Path(folder)) as path:
        bare = _bare_nidaqmx(path)
        report("a bare nidaqmx loop, with the shim to the emulator", f"{bare:.1%} of a core")
        worker, both = _load(path, folder)
        report("labctl's worker, with all of that", f"{worker:.1%}: {worker / bare:.1f}x")
        report("both of labctl's processes", f"{both:.1%} of a core", "10%", both < 0.1)
        extra = f"[setups.beam]\nextra_inputs = {[f'ai{n}' for n in range(1, 8)]}"
        path.write_text(path.read_text("utf-8").replace("[setups.beam]", extra), "utf-8")
        for what, raw in (("the same with eight inputs", False), ("and their raw samples", True)):
            _, both = _load(path, folder, raw=raw)
            report(what, f"{both:.1%} of a core", "50%", both < 0.5)


def _load(path, folder, **options):
    """A lost sample would end the run with an error."""
    marks = []
    with labctl.Bench(path, lambda event: _mark(event, bench, marks)) as bench:
        bench.run(Images, out=folder, realtime=True, **options)
    wall, worker, front = np.subtract(marks[-1], marks[0])
    return worker / wall, (worker + front) / wall


class Images(labctl.Experiment):
    """Symbols as short as those of `digits`."""

    def plan(self):
        yield labctl.Set(bias=30)
        for n in range(4 * SECONDS):
            yield labctl.Play(labctl.Carrier(190e3, self.rng(n).uniform(0, 0.3, 1600), 0.25 / 1600))


def _mark(event, bench, marks):
    if isinstance(event, labctl.events.Progress) and 0 < event.done < event.total:
        worker = psutil.Process(bench.worker_pid)
        spent = sum(sum(each.cpu_times()[:2]) for each in (worker, *worker.children()))
        marks.append((time.perf_counter(), spent, time.process_time()))


def _bare_nidaqmx(path):
    """Ready-made zeros out and raw counts in, with nothing done to them."""
    import nidaqmx
    from nidaqmx.constants import AcquisitionType, RegenerationMode
    from nidaqmx.stream_readers import AnalogUnscaledReader
    from nidaqmx.stream_writers import AnalogSingleChannelWriter

    from labctl.bench import read_bench_file
    from labctl_sim.remote.world import RemoteWorld

    world = RemoteWorld(read_bench_file(path))
    with nidaqmx.Task() as output, nidaqmx.Task() as input:
        output.ao_channels.add_ao_voltage_chan("Dev1/ao0")
        input.ai_channels.add_ai_voltage_chan("Dev1/ai0")
        for task, clock in ((output, ""), (input, "/Dev1/ao/SampleClock")):
            task.timing.cfg_samp_clk_timing(RATE, clock, sample_mode=AcquisitionType.CONTINUOUS)
        output.out_stream.regen_mode = RegenerationMode.DONT_ALLOW_REGENERATION
        output.out_stream.output_buf_size = int(2 * RATE)
        writer = AnalogSingleChannelWriter(output.out_stream, auto_start=False)
        reader = AnalogUnscaledReader(input.in_stream)
        zeros, counts = np.zeros(BLOCK), np.empty((1, BLOCK), np.int16)
        writer.write_many_sample(np.zeros(20 * BLOCK))
        input.start()
        output.start()
        wall, spent = time.perf_counter(), time.process_time()
        for _ in range(int(10 * RATE / BLOCK)):
            reader.read_int16(counts, BLOCK)
            writer.write_many_sample(zeros)
        load = (time.process_time() - spent) / (time.perf_counter() - wall)
    world.close()
    return load
