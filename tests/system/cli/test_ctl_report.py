"""`nettracectl report` beside the stock readers, and awkward files and names."""

import re
import time

import pytest

from harness import clients, ipc, workloads
from harness.ctl import Pprof, flame_data, folded, go_pprof, ranking, report, weight_under
from harness.traces import read_trace

AWKWARD = "<img src=x onerror=\"document.title='run'\"></script><!--;\x1b[31m\u202e\n&amp; é\\"
PRINTABLE = AWKWARD.replace("\x1b", r"\u001b").replace("\u202e", r"\u202e").replace("\n", r"\u000a")


def runtime_trace(lab, runtime="10"):
    """By stock dotnet-trace from the runtime's own sampler, with no daemon about."""
    target = lab.start("Medley", runtime=runtime)
    path = clients.collect(lab, ipc.runtime_socket(target.pid, lab.tmpdir), 2)
    target.kill()
    return path


def assert_agrees_with_top_n(lab, path):
    ours = ranking(report(lab, path, "--inclusive", "--rows", 10000).stdout)
    theirs = clients.top_n(lab, path, "--inclusive", count=30)
    compared = 0
    for row in theirs:
        # It shortens a name to Type.Method(arguments), and cuts what is still too long.
        wanted = "[unknown]" if row.name == "Missing Symbol" else row.name
        same = [mine for name, mine in ours.items() if re.search(rf"(^|[.!]){re.escape(wanted)}", name)]
        # These rows are no methods: topN adds them for groups of threads and for other providers' events.
        if row.name.startswith(("Threads", "(Non-Activities)", "EventName: ")):
            continue
        assert same, f"{row.name} is missing from {list(ours)}"
        assert min(abs(mine.total - row.inclusive) for mine in same) <= 1, (row, same)
        compared += 1
    assert compared >= 10


@pytest.fixture(scope="module")
def stock_trace(module_lab):
    return runtime_trace(module_lab)


def test_it_agrees_with_top_n_on_the_runtimes_own_trace(lab, stock_trace):
    assert_agrees_with_top_n(lab, stock_trace)


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["8", "9"])
def test_it_agrees_with_top_n_on_older_runtimes(lab, runtime):
    assert_agrees_with_top_n(lab, runtime_trace(lab, runtime=runtime))


@pytest.mark.full
def test_it_agrees_with_top_n_on_a_web_service_with_further_events(lab):
    service, url = workloads.start_web(lab)
    workloads.start_load(lab, url, 30)
    path = clients.collect(lab, ipc.runtime_socket(service.pid, lab.tmpdir), 3, "--profile",
                           "dotnet-sampled-thread-time,gc-verbose", "--providers",
                           "System.Runtime:::EventCounterIntervalSec=1,Microsoft.AspNetCore.Hosting")
    service.kill()
    assert_agrees_with_top_n(lab, path)


def test_the_runtimes_samples_are_never_called_cpu_time(lab, stock_trace):
    result = report(lab, stock_trace, "--mode", "cpu")
    assert "of thread time" in result.stdout and "cannot tell running from waiting" in result.stderr
    report(lab, stock_trace, "-o", "a.pb.gz")
    assert Pprof((lab.directory / "a.pb.gz").read_bytes()).types[-1] == ("wall", "nanoseconds")


def test_a_runtime_trace_without_its_rundown_says_why_it_has_no_names(lab):
    target = lab.start("Medley")
    session = lab.direct_session(target, [ipc.sampler()], rundown=False)
    time.sleep(0.5)
    result = report(lab, session.stop())
    assert "rundown" in result.stderr and ranking(result.stdout)["[unknown]"].total > 99


class TestOurOwnTraces:
    @pytest.fixture(scope="class")
    def outputs(self, class_lab):
        target = class_lab.start("AwkwardName")
        daemon = class_lab.daemon(target)
        # A first trace may arrive in one block, of which a cut would leave nothing.
        daemon.trace(target, 0.2)
        path = daemon.trace(target, 1.5).path
        stacks = daemon.ctl("stacks", "-p", target.pid).stdout
        top = daemon.ctl("top", "-p", target.pid, "-d", 0.3, "--inclusive", "--rows", 100).stdout
        target.kill()
        return path, stacks, top

    def test_a_name_stays_text_in_every_format(self, lab, outputs):
        path, stacks, top = outputs
        for text in (stacks, top, report(lab, path, "--rows", 1000).stdout):
            assert PRINTABLE in text and not re.search("[\x1b\u202e]", text)

        report(lab, path, "-o", "a.folded", "-o", "a.pb.gz", "-o", "a.html")
        stacks = folded((lab.directory / "a.folded").read_text())
        assert weight_under(stacks, PRINTABLE.replace(";", "\uff1b")) > 0
        assert weight_under(Pprof((lab.directory / "a.pb.gz").read_bytes()).stacks, AWKWARD) > 0
        page = (lab.directory / "a.html").read_text()
        assert any(AWKWARD in str(frame) for frame in flame_data(page)["frames"])
        assert "<img" not in page and "<!--" not in page and page.count("</script>") == 2
        assert not re.search(r"https?://", page), "it needs no network"

    def test_a_cut_off_file_gives_what_it_has(self, lab, outputs):
        whole = outputs[0].read_bytes()
        weights = []
        for size in (len(whole) - 1, len(whole) - 150, len(whole) * 19 // 20):
            (lab.directory / "cut.nettrace").write_bytes(whole[:size])
            result = report(lab, "cut.nettrace", "--format", "folded")
            assert "incomplete (it is cut off)" in result.stderr
            weights.append(weight_under(folded(result.stdout), "Phases.Burn"))
        uncut = folded(report(lab, outputs[0], "--format", "folded").stdout)
        assert weights[0] == weight_under(uncut, "Phases.Burn")
        assert weights[0] >= weights[1] >= weights[2] > 0

        with pytest.raises(ValueError):
            read_trace(lab.directory / "cut.nettrace")
        report(lab, "cut.nettrace", "-o", "mended.nettrace")
        assert read_trace(lab.directory / "mended.nettrace").samples.under("Phases.Burn")

    def test_a_damaged_end_is_left_out_and_a_stump_is_refused(self, lab, outputs):
        whole = outputs[0].read_bytes()
        (lab.directory / "damaged.nettrace").write_bytes(whole[:-1] + b"\x77" * 64)
        result = report(lab, "damaged.nettrace")
        assert "incomplete" in result.stderr and "Phases.Burn" in result.stdout
        (lab.directory / "stump.nettrace").write_bytes(whole[:60])
        result = report(lab, "stump.nettrace", check=False)
        assert result.returncode == 1 and "cut off" in result.stderr

    @pytest.mark.full
    def test_gos_pprof_reads_both_kinds(self, lab, outputs):
        samples = read_trace(outputs[0]).samples
        for mode, expected in (("cpu", samples.running()), ("wall", samples)):
            report(lab, outputs[0], "--mode", mode, "-o", "a.pb.gz")
            top = lab.run([go_pprof(), "-top", "-unit=ms", "-nodefraction=0", "a.pb.gz"])
            assert f"Type: {mode}" in top.stdout and AWKWARD in top.stdout and top.stderr == ""
            total = float(re.search(r"of ([\d.]+)ms total", top.stdout)[1])
            assert total == pytest.approx(expected.weight, rel=0.001)
        tags = lab.run([go_pprof(), "-tags", "a.pb.gz"]).stdout
        assert re.search(r"(?s)mode:.*Managed.*thread:", tags) and "External" in tags
