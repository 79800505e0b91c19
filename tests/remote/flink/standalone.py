"""A standalone Flink cluster on a network of its own.

    this process (the mock S3), the job manager, launchers
                        | HUB
                     bridge
                 /            \\
        task manager 0    task manager 1      each with its Python workers

A task manager has its own network, mount and process namespaces, and sees no folder of the launcher.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

HERE = Path(__file__).parent
# FRONT is the job manager's address for launchers. It can be taken away while the rest goes on.
HUB, FRONT = "10.77.0.1", "10.77.0.2"
REST_PORT = 8081
# Short runs end before the optimizing compiler pays for itself.
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
_OPENED = ("lang", "net", "io", "nio", "util", "util.concurrent", "util.concurrent.atomic")
_LOG_TIMES = ["-Dorg.slf4j.simpleLogger.showDateTime=true"]
_TASK_MANAGER_MEMORY = ["-Xmx3g", "-XX:MaxDirectMemorySize=1280m"]  # The sums of config.yaml.


def until(condition, seconds=120):
    """Return the first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up on {condition} after {seconds} s"
        time.sleep(0.1)
    return value


def ip(command):
    return subprocess.run(["ip", *command.split()], check=True, stdout=subprocess.PIPE).stdout


def write_worker_command(folder, seen_as=None):
    """Return the option for workers that get no variable of ours, and so no address or key of S3."""
    seen_as = seen_as or folder
    shutil.copy(HERE / "worker.py", folder)
    variables = ["AWS_EC2_METADATA_DISABLED=true", "NO_GCE_CHECK=true", f"HOME={seen_as}"]
    variables.append(f"BEAMTOK_CACHE_DIR={seen_as}/cache")
    start = shlex.join(["env", "-i", *variables, sys.executable, "-I", f"{seen_as}/worker.py"])
    (folder / "worker").write_text(f'#!/bin/sh\nexec {start} "$@"\n')
    (folder / "worker").chmod(0o755)
    return f"--environment_config={json.dumps({'command': f'{seen_as}/worker'})}"


def copy_kernels(folder):
    """Spare a worker the compiling of what a local run has compiled."""
    if os.path.isdir(compiled := os.environ.get("BEAMTOK_CACHE_DIR", "")):
        shutil.copytree(compiled, folder / "cache", dirs_exist_ok=True)


class TaskManager:
    def __init__(self, folder, number, java, visible):
        self.address, self._link = f"10.77.0.{10 + number}", f"host{number}"
        self.tmp = folder / "tmp"
        self.tmp.mkdir(parents=True)
        shutil.copy(HERE / "config.yaml", self.tmp)
        self.worker_option = write_worker_command(self.tmp, "/tmp")
        namespaces = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child"]
        command = [*java, "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"]
        command += ["--configDir", "/tmp", f"-Djobmanager.rpc.address={HUB}"]
        command += [f"-Dtaskmanager.host={self.address}"]
        self.process = subprocess.Popen(
            [*namespaces, HERE / "host.sh", folder, self.address, *visible, "--", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": os.environ["PATH"], "NO_GCE_CHECK": "true"},
        )
        assert self.process.stdout.readline()
        # The empty network outlives a kill. It keeps its counters and refuses connections, so
        # Flink need not wait for the heartbeat's timeout.
        os.open(f"/proc/{self.process.pid}/ns/net", os.O_RDONLY)
        ip(f"link add {self._link} type veth peer name eth0 netns {self.process.pid}")
        ip(f"link set {self._link} master hub up")
        self.process.stdin.write(b"\n")
        self.process.stdin.close()

    @property
    def is_alive(self):
        return self.process.poll() is None

    def sees(self, path):
        [java] = children(self.process.pid)
        return Path(f"/proc/{java}/root{path}").exists()

    def workers(self):
        """Return the process ids of its Python workers."""
        return [worker for java in children(self.process.pid) for worker in children(java)]

    def bytes_sent(self):
        [link] = json.loads(ip(f"-json -statistics link show {self._link}"))
        return link["stats64"]["rx"]["bytes"]

    def kill(self):
        """End every process in its namespaces at once."""
        self.process.kill()
        self.process.wait()


def children(pid):
    command = ["ps", "-o", "pid=", "--ppid", str(pid)]
    return list(map(int, subprocess.run(command, capture_output=True).stdout.split()))


class Standalone:
    def __init__(self, folder, jar, jvm_options):
        links = [link["ifname"] for link in json.loads(ip("-json link show up"))]
        assert links == ["lo"], "This needs a network namespace of its own: use `make test-flink`."
        self.folder, self.task_managers, self._job_manager = folder, [], None
        java = Path(shutil.which("java")).resolve()
        opens = [f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in _OPENED]
        self._java = [java, *jvm_options, *opens, *_LOG_TIMES, "-cp", jar]
        self._visible = [java.parent.parent, sys.base_prefix, sys.prefix, Path(jar).parent]

    def __enter__(self):
        ip(
            "link add hub address 02:00:00:00:00:01 type bridge"
        )  # Or else it changes with its ports.
        ip(f"address add {HUB}/24 dev hub")
        ip("link set hub up")
        self.restore_link()
        command = [*self._java, "-Xmx1g", f"-Djava.io.tmpdir={self.folder}"]
        command += ["org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint"]
        command += ["--configDir", HERE, f"-Djobmanager.rpc.address={HUB}"]
        with open(self.folder / "job-manager.log", "w") as log:
            self._job_manager = subprocess.Popen(command, stdout=log, stderr=log)
        return self

    def __exit__(self, *_):
        for task_manager in self.task_managers:
            task_manager.kill()
        self._job_manager.kill()
        self._job_manager.wait()

    @property
    def living(self):
        return [each for each in self.task_managers if each.is_alive]

    def have_task_managers(self, count):
        """Start those that are missing, and wait until Flink counts just as many."""
        while len(self.living) < count:
            number, java = len(self.task_managers), [*self._java, *_TASK_MANAGER_MEMORY]
            folder = self.folder / f"host{number}"
            self.task_managers.append(TaskManager(folder, number, java, self._visible))

        def have_registered():
            assert len(self.living) >= count, f"A task manager died. See the logs in {self.folder}."
            try:
                return self.ask("overview")["taskmanagers"] == len(self.living)
            except OSError:
                return False

        until(have_registered)
        for task_manager in self.living:
            copy_kernels(task_manager.tmp)

    def cut_link(self):
        ip(f"address delete {FRONT}/32 dev lo")
        ip(f"route add unreachable {FRONT}/32")

    def restore_link(self):
        ip(f"route flush exact {FRONT}/32")
        ip(f"address replace {FRONT}/32 dev lo")

    def ask(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{REST_PORT}/{path}", timeout=60) as answer:
            return json.load(answer)

    def jobs(self):
        return sorted(self.ask("jobs/overview")["jobs"], key=lambda job: job["start-time"])

    def bytes_between_tasks(self, job):
        """What the last attempt of each task sent on, whether or not it left the machine."""
        tasks = self.ask(f"jobs/{job['jid']}")["vertices"]
        return sum(task["metrics"]["write-bytes"] for task in tasks)

    @property
    def flags(self):
        master = f"--flink_master={FRONT}:{REST_PORT}"
        return [master, "--environment_type=PROCESS", self.task_managers[0].worker_option]
