"""A separate package adds a channel, an acquirer and a device, each in one file.

labctl reads its entry points once, so the scenarios run in a process that starts with them.
"""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ENTRY_POINTS = """
[labctl.channels]
field = my_lab.magnet:MagneticField
[labctl.backends]
magnet.file = my_lab.magnet:FileMagnet
analyser.file = my_lab.magnet:FileMagnet
[labctl.acquirers]
boxcar = my_lab.boxcar:Boxcar
analyser = my_lab.boxcar:Analyser
broken = my_lab.nowhere:Nothing
[labctl.devices]
cantilever = my_lab.cantilever:Cantilever
[labctl.experiments]
tap = my_lab.cantilever:Tap
"""


def test_each_extension_gets_limits_scans_logging_resume_and_a_place_in_the_window(tmp_path):
    (info := tmp_path / "my_lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-lab\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    path = {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(HERE)])}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", str(HERE / "scenarios.py")]
    done = subprocess.run(command, env=os.environ | path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
