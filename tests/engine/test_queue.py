import json
import re
import sys
from pathlib import Path

import pytest

import labctl
from labctl import QueueRunner, RunQueue
from labctl.cli import main
from labctl.core.events import Started

QUICK = {"points": 2, "vac": 0.1}
PAGE = Path(__file__).parents[2] / "docs/scans-and-queues.md"


def states(queue):
    return [run.status for run in queue.runs]


@pytest.mark.parametrize(("stop", "last"), [(True, "waiting"), (False, "finished")])
def test_a_failure_stops_the_queue_or_not(bench, stop, last):
    queue = RunQueue()
    queue.stop_on_failure = stop
    queue.add("amplitude-sweep", QUICK | {"note": "last"})
    queue.move(queue.add("fit-sweep", {"file": "missing.csv"}).id, 0)
    queue.move(queue.add("amplitude-sweep", QUICK | {"note": "first"}).id, 0)
    QueueRunner(queue, bench).run()
    assert states(queue) == ["finished", "failed", last]
    assert labctl.load(queue.runs[0].path).note == "first"
    assert "does not exist" in queue.runs[1].error


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"vac": 6}, "run 2, sweep: vac: 6 V is beyond"), ({"out": "a.h5"}, "never overwritten")],
)
@pytest.mark.parametrize("carry", [False, True])
def test_one_bad_run_refuses_them_all(bench, settings, cause, carry):
    queue = RunQueue()
    queue.add("amplitude-sweep", QUICK | {"out": "a.h5"})
    queue.add("sweep", settings, carry)
    with pytest.raises(labctl.InputError, match=cause):
        QueueRunner(queue, bench).run()
    assert (states(queue), list(Path().iterdir())) == (["waiting"] * 2, [])


def test_outputs_off_ends_the_queue_and_a_restart_finds_it(bench, events, eventually):
    queue = RunQueue(Path("state/queue.json"))
    queue.stop_on_failure = False
    first = queue.add("amplitude-sweep", QUICK | {"realtime": True, "vdc": 1, "dwell": 0.2})
    queue.add("amplitude-sweep", QUICK | {"out": Path("b.h5")})
    (runner := QueueRunner(queue, bench)).start()
    path = events.wait_for(Started).path
    crashed = RunQueue(Path("state/queue.json"))
    assert (states(crashed), crashed.runs[0].path) == (["interrupted", "waiting"], str(path))
    with pytest.raises(labctl.LabctlError, match="is playing"):
        queue.remove(first.id)
    bench.outputs_off().result()
    eventually(lambda: not runner.running)
    again = RunQueue(Path("state/queue.json"))
    assert (states(again), again.stop_on_failure) == (["aborted", "waiting"], False)
    again.retry(first.id, resume=True)
    QueueRunner(again, bench).run()
    assert [run.path for run in again.runs] == [str(path), str(Path("b.h5").absolute())]
    assert states(again) == ["finished"] * 2


def test_the_documented_plan_runs_after_a_round_trip(capsys):
    Path("a.toml").write_text(re.findall(r"```toml\n(.*?)```", PAGE.read_text("utf-8"), re.S)[0])
    (queue := RunQueue()).add_plan("a.toml")
    queue.save_plan("b.toml")
    with pytest.raises(SystemExit, match="0"):
        main(["queue", "b.toml", "--json"])
    found, scanned = json.loads(capsys.readouterr().out)["runs"]
    run = labctl.load(scanned["file"])
    assert (run.sample, run.options["twin"], run.results["points"]) == ("A1", found["file"], 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "run: is required"),
        ("[[run]]\nvac = 1", "run 1: it needs a line such as"),
        ('[[run]]\nexperiment = "sweep"\nvac = 5 mV', "go in quotes"),
        ('[[run]]\nexperiment = "sweep"\nbench = "real.toml"', "bench: is not a known name"),
        ('[[run]]\nexperiment = "swep"', "no experiment 'swep'"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_a_bad_plan_names_its_fault(text, cause):
    Path("plan.toml").write_text(text)
    with pytest.raises(labctl.InputError, match=f"plan plan.toml: .*{cause}"):
        labctl.run_plan("plan.toml")


def test_paths_start_from_the_plans_folder():
    Path("night/out").mkdir(parents=True)
    text = 'bench = "b.toml"\n[[run]]\nexperiment = "fit-sweep"\nfile = "x.csv"\nout = "out/"'
    Path("night/plan.toml").write_text(text, "utf-8-sig")
    plan = RunQueue().add_plan("night/plan.toml")
    found = [Path(path) for path in (plan.bench, *plan.runs[0].settings.values())]
    assert found == [Path("night", name).absolute() for name in ("b.toml", "x.csv", "out")]


def test_two_queues_on_one_store_lose_nothing_and_keep_what_is_carried_from(bench):
    first, second = RunQueue(Path("queue.json")), RunQueue(Path("queue.json"))
    source = first.add("identify", {"allow_pull_in": True})
    second.add("ringdown", carry=True)
    first.update(source.id, status="finished")
    first.clear_finished()
    assert states(first) == ["finished", "waiting"]
    first.retry(source.id)
    assert first.runs[0].settings == {}
    first.remove(source.id)
    with pytest.raises(labctl.InputError, match="no run comes before it"):
        QueueRunner(first, bench).check()


@pytest.mark.parametrize("second", ["./a.h5", "sub/../a.h5", "~/a.h5"])
def test_two_spellings_of_one_file_are_refused_beforehand(bench, home, second):
    Path("sub").mkdir()
    queue = RunQueue()
    for out in ("a.h5", second):
        queue.add("amplitude-sweep", QUICK | {"out": out})
    with pytest.raises(labctl.InputError, match=r"run 2.*never overwritten"):
        QueueRunner(queue, bench).run()
    assert states(queue) == ["waiting"] * 2


RISKS = [
    ({"allow_pull_in": True}, "without the pull-in guard"),
    ({"allow-pull-in": "yes"}, "without the pull-in guard"),
    ({"scheduler": "tcp://127.0.0.1:1"}, "connect to the scheduler"),
]


@pytest.mark.parametrize(("settings", "risk"), RISKS)
@pytest.mark.parametrize("layout", ["[every]\n{}\n[[run]]\n", "[[run]]\n{}\n"])
def test_a_plan_lifts_no_guard_and_reaches_no_host_unless_confirmed(settings, risk, layout, capsys):
    lines = "\n".join(f"{name} = {json.dumps(value)}" for name, value in settings.items())
    Path("plan.toml").write_text(layout.format(lines) + 'experiment = "amplitude-sweep"')
    with pytest.raises(labctl.InputError, match=risk):
        labctl.run_plan("plan.toml")
    with pytest.raises(SystemExit, match="2"):
        main(["queue", "plan.toml"])
    assert "--confirm" in capsys.readouterr().err
    assert not Path("runs").exists()
    with pytest.raises(SystemExit, match="0"):
        main(["queue", "plan.toml", "--confirm", "--preview"])


@pytest.mark.parametrize(("settings", "risk"), RISKS[:2])
def test_a_saved_queue_is_confirmed_anew_each_time(bench, settings, risk):
    RunQueue(Path("queue.json")).add("amplitude-sweep", QUICK | settings)
    queue = RunQueue(Path("queue.json"))
    with pytest.raises(labctl.InputError, match=risk):
        QueueRunner(queue, bench).run()
    assert states(queue) == ["waiting"]
    queue.confirm(queue.runs)
    QueueRunner(queue, bench).run()
    assert states(queue) == ["finished"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot rename an open file")
def test_the_queue_keeps_the_final_path_of_a_renamed_run(bench):
    def rename(job):
        job.started.result()
        job.path.rename("renamed.h5")
        job.wait()

    queue = RunQueue()
    queue.add("amplitude-sweep", QUICK | {"realtime": True, "dwell": 0.2, "out": "a.h5"})
    QueueRunner(queue, bench).run(rename)
    assert queue.runs[0].path == str(Path("renamed.h5").absolute())
    assert labctl.load(queue.runs[0].path).status == "finished"
