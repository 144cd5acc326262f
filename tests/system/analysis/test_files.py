"""Several processes in one file, parts of a file, runs that are added up, and a process's start."""

import itertools
import json
import re
import time

import pytest

from harness import causes, wait_until
from harness.incidents import why

N_RUNS = 5


def weights(folded):
    return {stack: int(weight) for stack, _, weight in (line.rpartition(" ") for line in folded.splitlines())}


class TestWithAHost:
    """Five runs of one program, one after another, beside one of another that never ends."""

    @pytest.fixture(scope="class")
    def host(self, class_lab):
        cgroup = class_lab.cgroup()
        daemon = class_lab.daemon(cgroup, record=True)
        other = class_lab.start("Idle", deployment="single-file", cgroup=cgroup)
        daemon.socket(other)
        runs = []
        for _ in range(N_RUNS):
            runs.append(class_lab.start("Busy", cgroup=cgroup))
            causes.wait_for_metric(daemon, runs[-1], "collections")
            time.sleep(0.5)
            runs[-1].kill()
            wait_until(lambda: causes.entry(daemon, runs[-1]).get("exit"), "its end")
        file = class_lab.path(".nettrace")
        daemon.ctl("dump", "--all", "-o", file)
        return daemon, file, other, runs

    def test_why_tells_a_files_processes_apart_as_it_does_in_history(self, host):
        daemon, file, other, runs = host
        from_file, from_history = why(daemon, file), why(daemon)
        for result in from_file, from_history:
            assert sorted(found["pid"] for found in result["findings"] if found["kind"] == "exit") == \
                sorted(run.pid for run in runs)
            assert all(result["processes"][found["process"]]["pid"] == found["pid"]
                       for found in result["findings"])
        stored, recorded = ({process["pid"]: process for process in result["processes"]}
                            for result in (from_file, from_history))
        assert stored.keys() == {other.pid, *(run.pid for run in runs)}
        for run in runs:
            assert stored[run.pid]["cpu_ns"] == recorded[run.pid]["cpu_ns"] > 0
            assert stored[run.pid]["from_time"] == pytest.approx(recorded[run.pid]["from_time"], abs=0.01)
        assert f"The same is found in {N_RUNS - 1} more" in daemon.ctl("why", file).stdout
        chosen = why(daemon, file, "-p", runs[0].pid, "-p", other.pid)["processes"]
        assert {process["pid"] for process in chosen} == {runs[0].pid, other.pid}

    def test_a_part_of_a_file_is_the_same_as_that_part_of_history(self, host):
        daemon, file, _, runs = host
        [process] = why(daemon, "-p", runs[2].pid)["processes"]
        part = ["-p", runs[2].pid, "--since", f"@{process['from_time'] + 0.1:.3f}",
                "--until", f"@{process['until_time'] - 0.1:.3f}", "--format", "folded", "-o", "-"]
        stored = weights(daemon.ctl("report", file, *part).stdout)
        recorded = weights(daemon.ctl("dump", *part).stdout)
        assert {stack.partition(";")[2]: weight for stack, weight in stored.items()} == \
            pytest.approx(recorded, abs=2)
        report = json.loads(daemon.ctl("report", file, "--json", *part[:6]).stdout)
        assert report["duration_ns"] / 1e9 == pytest.approx(
            process["until_time"] - process["from_time"] - 0.2, abs=0.005)
        assert report["exit"] is None

    def test_runs_are_added_up_without_their_pids(self, host):
        daemon, file, other, runs = host
        name = causes.entry(daemon, runs[0])["name"]
        chosen = [word for run in runs for word in ("-p", run.pid)]
        apart = weights(daemon.ctl("dump", *chosen, "--format", "folded", "-o", "-").stdout)
        assert {stack.partition(";")[0] for stack in apart} == {f"[{name}, pid {run.pid}]" for run in runs}
        expected = {}
        for stack, weight in apart.items():
            stack = re.sub(r", pid \d+", "", stack)
            expected[stack] = expected.get(stack, 0) + weight
        for command in ["dump", *chosen], ["report", file, *chosen]:
            merged = weights(daemon.ctl(*command, "--merge", "--format", "folded", "-o", "-").stdout)
            assert merged == pytest.approx(expected, abs=N_RUNS)

    def test_ps_lists_only_the_last_runs_unless_asked(self, host):
        daemon, _, other, runs = host

        def listed(*options):
            return [int(line.split()[0]) for line in daemon.ctl("ps", *options).stdout.splitlines()[1:]]

        newest_first = [run.pid for run in reversed(runs)]
        assert listed("--all") == [other.pid, *newest_first]
        assert listed() == [other.pid, *newest_first[:3]] and "2 earlier runs" in daemon.ctl("ps").stderr

    @pytest.mark.parametrize("arguments, status, message", [
        (["why", "FILE", "-n", "Absent"], 1, "the file lists no process named 'Absent'"),
        (["report", "FILE", "-p", 1], 1, "the file lists no process with pid 1"),
        (["why", "FILE", "--until", "2h"], 1, "nothing was recorded in that range"),
        (["report", "FILE", "--since", "soon"], 2, "--since wants a time"),
        (["report", "FILE", "--since", "1s", "--until", "2s"], 2, "must come after"),
        (["report", "-", "--since", "1s"], 2, "from a pipe"),
        (["why", "FILE", "-o", "a.folded"], 2, "ends in .html"),
        (["dump", "--all", "-p", 1], 2, "or else give --all")])
    def test_a_wrong_choice_is_refused_with_its_cause(self, host, arguments, status, message):
        daemon, file, _, _ = host
        result = daemon.ctl(*(file if word == "FILE" else word for word in arguments), check=False)
        assert result.returncode == status and message in result.stderr, result


def test_from_the_start_gives_the_main_threads_steps_in_order(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    target = lab.start("SlowStart", cgroup=cgroup)
    file = lab.path(".nettrace")
    daemon.ctl("dump", "-p", target.pid, "--since", "start", "-o", file)
    for choice in ["-p", target.pid], [file]:
        [process] = why(daemon, *choice, "--since", "start")["processes"]
        methods = ["SlowStart.Connect", "SlowStart.WarmUp", "SlowStart.Migrate"]
        steps = [step for step in process["start_up"] if step["method"] in methods]
        # Lost samples would cut a step in two.
        assert [method for method, _ in itertools.groupby(step["method"] for step in steps)] == methods
        migrating = [step for step in steps if step["method"] == methods[2]]
        assert process["start_time"] < steps[0]["from_time"] < process["start_time"] + 5
        assert migrating[-1]["until_time"] - migrating[0]["from_time"] == pytest.approx(0.9, abs=0.3)
        assert migrating[0]["call"] == "System.Threading.Thread.Sleep" and migrating[0]["running_share"] < 0.2
    assert "SlowStart.Migrate at SlowStart.cs:" in daemon.ctl("why", file, "--since", "start").stdout


@pytest.mark.full
def test_a_job_that_ran_hundreds_of_times_is_one_profile(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    for _ in range(720):
        run = lab.start("Busy", deployment="native-aot", cgroup=cgroup)
        daemon.socket(run)
        time.sleep(0.05)
        run.kill()
    file, page = lab.path(".nettrace"), lab.path(".html")
    folded = daemon.ctl("dump", "--all", "--merge", "-o", file, "-o", page, "-o", "-", "--format", "folded")
    assert "pid" not in folded.stdout and len(folded.stdout) < 1e6
    assert "are merged into" not in page.read_text()
    assert len(why(daemon, file)["processes"]) == len(why(daemon)["processes"]) > 700
    assert len(daemon.ctl("why").stdout.splitlines()) < 30 and len(daemon.ctl("ps").stdout.splitlines()) < 6
