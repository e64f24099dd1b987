"""Very large files and hostile ones, in a shell that may allocate 1 GB."""

import os
import resource
import shutil
import subprocess
import time
from contextlib import AbstractContextManager, suppress
from io import BufferedIOBase
from pathlib import Path

from mock_server import serving
from report import heading, ms, row, verdict
from workloads import Workloads

CAP = 10**9
OPENING = b'{"format-version":2,"last-updated-ms":1,'
SNAPSHOT = b'{"snapshot-id":1,"timestamp-ms":1},'
LOG_ENTRY = b'{"timestamp-ms":1,"metadata-file":"a"},'


def measure(binaries: Path, workloads: Workloads) -> None:
    def scan(table: str, file: str) -> str:
        return f"SELECT * FROM iceberg_{table}('{workloads.local(file)}')"

    huge = workloads.huge_file()
    spaces = workloads.bomb("spaces", OPENING, b" ")
    string = workloads.bomb("string", OPENING + b'"location":"', b"a")
    brackets = workloads.bomb("nested", OPENING + b'"x":', b"[")
    snapshots = workloads.bomb("many", OPENING + b'"snapshots":[', SNAPSHOT)
    log = workloads.bomb("log", OPENING + b'"metadata-log":[', LOG_ENTRY)
    block = workloads.manifest_bomb("block_bomb", 1, bytes(1 << 29))
    entries = workloads.manifest_bomb("entry_bomb", 5 * 10**6, bytes(20))
    # What each must be refused with, or None where it must give rows.
    cases = [
        ("250 MB file, `table_properties_log`", scan("table_properties_log", huge), None),
        ("250 MB file, `snapshots`", scan("snapshots", huge), None),
        ("250 MB REST reply, `snapshots`", "SELECT * FROM rest.ns.huge.snapshots", None),
        (
            "9 such files and an expiry, `metadata_changes`",
            scan("metadata_changes", workloads.small_after("expired", huge, 9)),
            None,
        ),
        ("bomb of spaces", scan("refs", spaces), "max_file_bytes"),
        ("bomb in a string", scan("refs", string), "limit"),
        ("bomb of brackets", scan("refs", brackets), "limit"),
        ("bomb of snapshots", scan("snapshots", snapshots), "limit"),
        ("bomb of log entries", scan("versions", log), "limit"),
        (
            "100 old files that are bombs",
            scan("property_changes", workloads.small_after("bombs", string, 100)),
            "limit",
        ),
        ("manifests whose blocks inflate to 512 MiB", scan("files", block), "limit"),
        ("manifests of 40 million empty entries", scan("entries", entries), "manifest"),
        ("endless REST reply", "SELECT * FROM rest.ns.endless.refs", "limit"),
    ]
    heading("under a 1 GB cap", "time", "peak memory", "target")
    with rest_catalog(Path(workloads.local(huge))) as uri:
        shell = [str(binaries / "iceberg-history"), "-q", "--format", "csv"]
        for label, sql, refusal in cases:
            seconds, peak, status, said = capped([*shell, "--catalog", f"rest={uri}", "-c", sql])
            if refusal:
                target = verdict(status == 1 and refusal in said, "refused")
            else:
                target = verdict(status == 0, "rows")
            row(label, ms(seconds), f"{peak:.0f} MB", target)


def rest_catalog(huge: Path) -> AbstractContextManager[str]:
    """A mock with two tables: `huge`, and `endless`, whose reply runs to 4 GiB."""

    def write_reply(path: str, reply: BufferedIOBase) -> None:
        if "/huge" in path:
            reply.write(b'{"metadata-location":"/v1.metadata.json","metadata":')
            with huge.open("rb") as file:
                shutil.copyfileobj(file, reply)
            reply.write(b"}")
        elif "/endless" in path:
            with suppress(ConnectionError):
                for _ in range(4096):
                    reply.write(b" " * 2**20)
        else:
            reply.write(b"{}")

    return serving(write_reply)


def capped(command: list[str]) -> tuple[float, float, int, str]:
    """Seconds, peak megabytes, exit status and stderr."""
    began = time.perf_counter()
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
    ) as process:
        # The kernel's own record of the peak would start from this process's.
        peak, status = 0.0, Path(f"/proc/{process.pid}/status")
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            for kilobytes in status.read_text().split("VmHWM:")[1:]:
                peak = int(kilobytes.split()[0]) * 1024 / 1e6
            time.sleep(0.002)
        said = process.communicate()[1]
    return time.perf_counter() - began, peak, process.returncode, said
