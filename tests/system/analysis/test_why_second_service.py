"""`why` against a second service, whose incidents were written without sight of its rules."""

import json
from pathlib import Path

import pytest

from harness import causes, wait_until
from harness.clinic import INCIDENTS, Clinic, guilty_place
from harness.limits import Limited

SLACK_SECONDS = 3
CALLING_PLACES = {"question-mark": ("Controllers.cs", 16), "whole-ledger": ("Controllers.cs", 53),
                  "units-in-values": ("Records.cs", 77)}


def is_right_stretch(kind: str, found: tuple[float, float], start: float, end: float) -> bool:
    if kind == "memory":
        # A leak has no clear ends, so half of it must be covered.
        return min(found[1], end) - max(found[0], start) >= (end - start) / 2
    if kind == "deadlock":
        # It lasts as long as the process.
        return abs(found[0] - start) <= SLACK_SECONDS and found[1] >= end - SLACK_SECONDS
    return abs(found[0] - start) <= SLACK_SECONDS and abs(found[1] - end) <= SLACK_SECONDS


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("name", INCIDENTS)
def test_the_first_finding_is_the_incident(lab, name):
    incident = INCIDENTS[name]
    limited = Limited(lab, "cpu")
    daemon = lab.daemon(limited.cgroup, record=True)
    clinic = Clinic(lab, limited)
    start, end = clinic.live_through(incident)
    wait_until(lambda: causes.entry(daemon, clinic.process).get("state") == "exited", "the target to go")

    findings = json.loads(daemon.ctl("why", "--json").stdout)["findings"]
    print(daemon.ctl("why").stdout)
    assert findings, "nothing was found"
    first = findings[0]
    stretch = first["from_time"], first["until_time"]
    print(f"The stretch is off by {stretch[0] - start:+.1f} s and {stretch[1] - end:+.1f} s.")
    file, line = guilty_place(name)
    place = first["file"] and Path(first["file"]).name, first["line"]
    if first["kind"] == incident.kind and is_right_stretch(incident.kind, stretch, start, end) and \
            place == CALLING_PLACES.get(name):
        pytest.xfail("the JIT inlined the guilty method, so the place is the line that calls it")
    assert {
        "kind": first["kind"],
        "stretch is right": is_right_stretch(incident.kind, stretch, start, end),
        "file": first["file"] and Path(first["file"]).name,
        "line": first["line"],
    } == {"kind": incident.kind, "stretch is right": True, "file": file, "line": line}
