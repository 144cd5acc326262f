"""The DaemonSet: judged by a real API server, and its containers run by runc as it describes them."""

import json
import socket
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import yaml

from harness import deployments, ipc, machines, testbed, wait_until

pytestmark = pytest.mark.full

MANIFEST = testbed.ROOT / "packaging/kubernetes/nettraced.yaml"
OBJECTS = {document["kind"]: document for document in yaml.safe_load_all(MANIFEST.read_text())}
POD = OBJECTS["DaemonSet"]["spec"]["template"]["spec"]
POD_ID = "0a1b2c3d-0000-4000-8000-00000000beef"
TOKEN = "a-token-for-this-test-alone"
# What a kubelet hides from a container that is not privileged, and what it makes read-only.
MASKED = ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/proc/sched_debug", "/proc/acpi", "/sys/firmware"]
READ_ONLY = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def kubectl(lab):
    packages = ["kubernetes-server", "kubernetes-client", "etcd"]
    programs = testbed.built("kubernetes", lambda folder: testbed.run(
        "micromamba", "create", "-y", "-p", folder / "env", "-c", "conda-forge", *packages),
        recipe=packages) / "env/bin"
    store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    lab.spawn([programs / "etcd", "--data-dir", lab.path(), "--listen-client-urls", store,
               "--advertise-client-urls", store, "--listen-peer-urls", peers,
               "--initial-advertise-peer-urls", peers, "--initial-cluster", f"default={peers}"])
    key, tokens, certificates = lab.path(".key"), lab.path(".csv"), lab.path()
    lab.run(["openssl", "genrsa", "-out", key, "2048"])
    tokens.write_text(f"{TOKEN},admin,admin,system:masters\n")
    lab.spawn([programs / "kube-apiserver", "--etcd-servers", store, "--bind-address", "127.0.0.1",
               "--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none",
               "--secure-port", port, "--cert-dir", certificates, "--token-auth-file", tokens,
               "--service-cluster-ip-range", "10.0.0.0/24", "--service-account-issuer", "test",
               "--service-account-key-file", key, "--service-account-signing-key-file", key])

    def run(*arguments, **options):
        return lab.run([programs / "kubectl", "--kubeconfig", "/dev/null", "--cache-dir", lab.tmpdir,
                        "--server", f"https://127.0.0.1:{port}", "--token", TOKEN,
                        "--certificate-authority", certificates / "apiserver.crt", *arguments], **options)
    wait_until(lambda: run("get", "--raw", "/readyz", check=False).returncode == 0, "the API server", 300)
    return run


def test_an_api_server_takes_the_manifest_and_its_pod_without_a_warning(lab, kubectl):
    strictly = ["--validate=strict", "--warnings-as-errors"]
    assert "daemonset.apps/nettraced created" in kubectl("apply", *strictly, "-f", MANIFEST).stdout

    # Admission looks at pods, which no controller makes here.
    pod = lab.path(".json")
    pod.write_text(json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": POD}))
    kubectl("-n", "nettraced", "create", "serviceaccount", "default")
    kubectl("-n", "nettraced", "create", *strictly, "-f", pod)

    misspelt = lab.path(".yaml")
    misspelt.write_text(MANIFEST.read_text().replace("hostPID", "hostPid"))
    assert "unknown field" in kubectl("apply", *strictly, "-f", misspelt, check=False).stderr


class Node:
    """Plays the kubelet. A pid namespace with one target in it stands for the host."""

    def __init__(self, lab):
        self.lab = lab
        self.volumes = {volume["name"]: lab.path() for volume in POD["volumes"]}
        for folder in self.volumes.values():
            folder.mkdir()
        self.volumes["sockets"].chmod(0o777)
        (self.volumes["config"] / "nettraced.conf").write_text(OBJECTS["ConfigMap"]["data"]["nettraced.conf"])
        (self.volumes["token"] / "token").write_text(TOKEN)
        (self.volumes["pods"] / f"retail_shop-7d9f_{POD_ID}").mkdir()

        self.image = lab.path()
        testbed.run("cp", "-a", machines.debian_tree(), self.image)
        testbed.run("dpkg-deb", "-x", machines.package(), self.image / "unpacked")
        testbed.run("cp", "-a", self.image / "unpacked/usr/bin", self.image / "usr")

        cgroup = lab.cgroup().path / f"kubepods/besteffort/pod{POD_ID}/{'5e' * 32}"
        cgroup.mkdir(parents=True)
        # The shell is pid 1, and the target its first child.
        host = lab.spawn(["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c",
                          'echo $$ >"$0"; "$@"; exit', cgroup / "cgroup.procs",
                          "setpriv", "--reuid=4000", "--regid=4000", "--clear-groups",
                          *map(lab._reachable, deployments.command("shared", "10")), "ReadZeros"])
        host.expect("ready")
        self.target_pid = 2
        self.pid_namespace = Path(f"/proc/{host.pid}/ns/pid_for_children")

    def runtime_spec(self, container, command):
        security = container["securityContext"]
        assert POD["hostPID"] and security["capabilities"]["drop"] == ["ALL"] and "privileged" not in security
        capabilities = [f"CAP_{name}" for name in security["capabilities"].get("add", [])]
        return {
            "ociVersion": "1.0.2",
            "root": {"path": str(self.image), "readonly": security["readOnlyRootFilesystem"]},
            "process": {
                "args": command, "cwd": "/", "env": ["PATH=/usr/bin"],
                "user": {"uid": security["runAsUser"], "gid": security["runAsGroup"]},
                "noNewPrivileges": not security.get("allowPrivilegeEscalation", True),
                "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities)},
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
                *({"destination": mount["mountPath"], "source": str(self.volumes[mount["name"]]),
                   "options": ["rbind", "ro" if mount.get("readOnly") else "rw"]}
                  for mount in container["volumeMounts"])],
            "linux": {
                "namespaces": [{"type": "pid", "path": str(self.pid_namespace)}, {"type": "mount"},
                               {"type": "ipc"}, {"type": "uts"}, {"type": "cgroup"}],
                "maskedPaths": MASKED, "readonlyPaths": READ_ONLY}}

    def start(self, container, command):
        bundle = self.lab.path()
        bundle.mkdir()
        (bundle / "config.json").write_text(json.dumps(self.runtime_spec(container, command)))
        # runc's cgroups stay inside one of ours, whatever layout the machine has.
        return self.lab.spawn(["unshare", "--cgroup", "--mount", "sh", "-c",
                               'mount -t cgroup2 none /sys/fs/cgroup && exec "$@"', "sh",
                               "runc", "--root", bundle / "state", "run", "--bundle", bundle, "container"],
                              cgroup=self.lab.cgroup())


def test_the_containers_work_with_the_manifests_capabilities_and_mounts(lab):
    node = Node(lab)
    daemon, front = POD["containers"]
    running = node.start(daemon, daemon["command"])
    target_socket = node.volumes["sockets"] / f"{node.target_pid}.sock"
    wait_until(lambda: target_socket.exists() or not running.running, "the target's socket")
    assert node.start(daemon, daemon["livenessProbe"]["exec"]["command"]).wait() == 0

    port = free_port()
    address = f"127.0.0.1:{port}"
    node.start(front, [word.replace("$(POD_IP)", "127.0.0.1").replace("9780", str(port))
                       for word in front["command"]])

    def get(path, headers={"Authorization": f"Bearer {TOKEN}"}):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return opener.open(urllib.request.Request(f"http://{address}{path}", headers=headers)).read()
        except urllib.error.URLError:
            return None
    session = ipc.Session(target_socket, lab.path(".nettrace"), [ipc.sampler("mode=cpu")])
    wait_until(lambda: get(front["readinessProbe"]["httpGet"]["path"], {}), "the readiness probe")
    (listed,) = json.loads(get("/targets"))
    assert {"shop-7d9f", "retail"} <= set(listed["labels"].values())
    assert get("/targets", {}) is None
    assert get(f"/{node.target_pid}/debug/pprof/profile?seconds=2").startswith(b"\x1f\x8b")

    samples = session.finish().samples.running()
    assert samples.under("ReadZeros.Fill").share("vfs_read") > 50, samples.describe()
    assert "warning" not in running.log
