"""Running a job: in this process, or under torchrun on this host and on any others.

Workers find the job, and each other, through a folder of the home. So nothing listens for them
but the workers themselves, and on one host only on loopback.
"""

import os
import platform
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping
from pathlib import Path

import torch
from pydantic import BaseModel, Field, ValidationError

from gub_pipeline.core.devices import pick_device
from gub_pipeline.errors import UserError
from gub_pipeline.files import code_version, remove, write_json
from gub_pipeline.home import Home
from gub_pipeline.settings import Cluster
from gub_pipeline.stages.jobs import Job
from gub_pipeline.stages.run import Run

POLL_SECONDS = 0.5


class Order(BaseModel):
    """What a job's folder says, in order.json."""

    job: Job = Field(discriminator="kind")
    cluster: Cluster
    code: str

    @classmethod
    def read(cls, folder: Path) -> "Order":
        return cls.model_validate_json((folder / "order.json").read_bytes())


def carry_out(run: Run, job: Job) -> None:
    cluster, jobs = run.settings.cluster, run.home / "jobs"
    run.forget_split()  # the job loads its own
    remove(jobs)
    if cluster.size == 1 or not job.divisible:
        job.run(run.tell)
        return
    job.device = pick_device(job.device).type  # so that all hosts choose alike
    folder, order = jobs / uuid.uuid4().hex, Order(job=job, cluster=cluster, code=code_version())
    with run.home.lock("job"), run.pipes() as variables:
        write_json(order.model_dump(mode="json"), folder / "order.json")
        succeeded = _torchrun(folder, cluster, variables)
    if not succeeded:
        for complaint in folder.glob("error-*"):
            raise UserError(complaint.read_text(encoding="utf-8"))
        raise UserError(
            f"A worker was lost, or never came; the logs in {folder} say more. "
            "Run again to go on from the last checkpoint."
        )
    remove(jobs)


def join_jobs(home: Home) -> None:
    """Take part in each job of several hosts that a run of this home starts."""
    met: set[Path] = set()
    while True:
        for path in set((home / "jobs").glob("*/order.json")) - met:
            met.add(path)
            try:
                if (
                    not home.is_locked("job")
                    or (cluster := Order.read(path.parent).cluster).hosts == 1
                ):
                    continue
                outcome = "is done" if _torchrun(path.parent, cluster, {}) else "failed"
            except (OSError, ValidationError):
                outcome = "is gone, or was written by another version of gub-pipeline"
            print(f"The job {path.parent.name} {outcome}.", file=sys.stderr, flush=True)
        time.sleep(POLL_SECONDS)


def _torchrun(folder: Path, cluster: Cluster, variables: Mapping[str, str]) -> bool:
    """Start this host's workers. Their progress is shown, and all else goes to a log."""
    command = [
        *(sys.executable, "-m", "torch.distributed.run"),
        *(f"--nnodes={cluster.hosts}", f"--nproc-per-node={cluster.workers}"),
        *("--rdzv-backend=c10d", f"--rdzv-endpoint={folder / 'hosts'}", f"--rdzv-id={folder.name}"),
        f"--rdzv-conf=store_type=file,join_timeout={round(cluster.timeout_seconds)}",
        *("--module", "gub_pipeline.worker", str(folder)),
    ]
    own = {
        "OMP_NUM_THREADS": str(max(torch.get_num_threads() // cluster.workers, 1)),
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "TQDM_POSITION": "1",  # below the asset's own line
    }
    if cluster.hosts == 1:
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        own |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    with (
        (folder / f"{platform.node()}-{os.getpid()}.log").open("wb") as log,
        subprocess.Popen(
            command, env={**os.environ, **own, **variables}, stdout=2, stderr=log
        ) as agent,
    ):
        try:
            return agent.wait() == 0
        finally:
            agent.terminate()  # torchrun passes this on to its workers
