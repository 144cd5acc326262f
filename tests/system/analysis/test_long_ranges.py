"""Hours of history, made of a recorded service's quiet time and one short incident."""

import os
import pty
import subprocess
import time

import pytest

from harness import long_history
from harness.daemon import NETTRACECTL
from harness.incidents import LARGE_POOL, Incidents, line_of, why

pytestmark = [pytest.mark.full, pytest.mark.alone]

SHORT_SEGMENTS = "history-age = 4min"  # an eighth of it each


def test_a_short_incident_in_a_day_has_its_line_and_its_seconds(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True, config=SHORT_SEGMENTS)
    service = Incidents(lab, cgroup=cgroup, env=LARGE_POOL)
    with service.calling("/order", "/healthy", rate=500):
        time.sleep(70)
        times = service.call(20, "/reload", *5 * ["/lock"])
        time.sleep(40)
        daemon.stop()
    service.process.kill()
    segments = long_history.read_segments(daemon.state_dir)[1:-1]
    incident = [segment for segment in segments if segment.covers(times[0], times[1] + 2)]
    quiet = [segment for segment in segments if segment not in incident]
    before = long_history.repeated(quiet, 15 * 3600)
    starts = long_history.replace_history(daemon.state_dir,
                                          before + incident + long_history.repeated(quiet, 8 * 3600))
    shift = starts[len(before)] - (incident[0].start + incident[0].unix_offset) / 1e9
    daemon.config_file.write_text("")
    daemon.start()

    result = why(daemon, "--since", "24h")
    print(daemon.ctl("why", "--since", "24h").stdout)
    [finding], [process] = result["findings"], result["processes"]
    assert (finding["kind"], finding["line"]) == ("lock", line_of("lock"))
    assert (finding["from_time"] - shift, finding["until_time"] - shift) == pytest.approx(times, abs=3)
    assert any("one sample in" in notice for notice in process["notices"])
    [exact] = why(daemon, "--since", "50m")["processes"]
    assert not any("one sample in" in notice for notice in exact["notices"])
    assert process["cpu_ns"] / process["recorded_ns"] == \
        pytest.approx(exact["cpu_ns"] / exact["recorded_ns"], abs=0.3)

    # Every sample of the day takes long enough for progress to show, but only on a terminal.
    command = [NETTRACECTL, "--runtime-dir", daemon.runtime_dir, "dump", "--all", "--since", "24h",
               "-o", lab.path(".folded")]
    assert "%" not in lab.run(command).stderr
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as screen, subprocess.Popen(command, stderr=theirs) as dump:
        os.close(theirs)
        assert b"reading history: " in screen.read(100)
        assert dump.wait() == 0
