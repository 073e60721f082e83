"""One of the processes that torchrun starts for a job: python -m gub_pipeline.worker FOLDER."""

import io
import os
import sys
from contextlib import ExitStack, redirect_stderr
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from dagster_pipes import DAGSTER_PIPES_CONTEXT_ENV_VAR, open_dagster_pipes

from gub_pipeline.core import team
from gub_pipeline.core.devices import pick_device
from gub_pipeline.errors import UserError
from gub_pipeline.files import code_version
from gub_pipeline.stages.cluster import Order
from gub_pipeline.stages.progress import Tell


def work(folder: Path) -> None:
    order, local = Order.read(folder), int(os.environ["LOCAL_RANK"])
    if order.code != code_version():
        raise UserError("The hosts have different versions of gub-pipeline. Install one on all.")
    if (device := pick_device(order.job.device)).type == "cuda":
        if order.cluster.workers > (present := torch.cuda.device_count()):
            raise UserError(f"A host has {present} GPUs. Lower cluster.workers, or set device=cpu.")
        torch.cuda.set_device(device := torch.device("cuda", local))
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        timeout=timedelta(seconds=order.cluster.timeout_seconds),
        store=dist.FileStore(str(folder / "workers"), size),
        rank=rank,
        world_size=size,
    )
    with ExitStack() as stack:
        tell: Tell = lambda line: None  # noqa: E731
        if local == 0 and DAGSTER_PIPES_CONTEXT_ENV_VAR in os.environ:
            tell = stack.enter_context(open_dagster_pipes()).log.info
            tell(f"{size} workers have joined, on {dist.get_backend()}.")
        stack.enter_context(redirect_stderr(sys.stdout if local == 0 else io.StringIO()))
        order.job.model_copy(update={"device": str(device)}).run(tell)
    team.meet()
    dist.destroy_process_group()


if __name__ == "__main__":
    try:
        work(Path(sys.argv[1]))
    except UserError as error:
        Path(sys.argv[1], f"error-{os.environ['RANK']}").write_text(str(error), encoding="utf-8")
        sys.exit(1)
