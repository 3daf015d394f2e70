"""Pre-training under Ray Train, which starts the workers again if one of them dies."""

from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch

from habitus.cluster.tasks import cpus_of_nodes, gpus_for
from habitus.errors import HabitusError
from habitus.methods import find_method, list_methods, register_method
from habitus.methods.settings import read_settings
from habitus.model import pretraining
from habitus.model.folder import MODEL_FORMAT
from habitus.model.trained import Model, load
from habitus.staging import scratch_beside
from habitus.store.store import Store

RESTARTS = 3


def pretrain(
    store: Store, method: str | None, folder: Path, workers: int | None, **options: Any
) -> Model:
    MODEL_FORMAT.check_replaceable(folder)
    gpus, cpus = gpus_for(options.pop("device", None)), cpus_of_nodes()
    most = gpus or min(cpus) * len(cpus)
    workers = gpus or len(cpus) if workers is None else workers
    if not 0 < workers <= most:
        raise HabitusError(f"--workers must be from 1 to {most} on this cluster.")
    # Workers have another working folder, and do not know the user's own methods.
    options["config"] = read_settings(options.get("config"))
    if isinstance(options.get("start_from"), str | Path):
        options["start_from"] = Path(options["start_from"]).absolute()
    methods = [find_method(known["name"]) for known in list_methods()]
    resume, checkpoint = options.pop("resume", False), pretraining.unfinished(folder)
    if not pretraining.earlier_run(folder, resume):
        checkpoint.unlink(missing_ok=True)  # so that one found after a restart is this run's

    with scratch_beside(folder) as scratch:
        mistake = scratch / "mistake"

        def work() -> None:
            for known in methods:
                register_method(known)
            options["device"] = str(ray.train.torch.get_device())
            options["resume"] = resume or checkpoint.exists()
            try:
                pretraining.pretrain(store, method, output=folder, **options)
            except HabitusError as error:  # which every worker meets, and Ray would only retry
                mistake.write_text(str(error), encoding="utf-8")

        each = 1 if gpus else min(cpus) // -(-workers // len(cpus))
        trainer = ray.train.torch.TorchTrainer(
            work,
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers,
                use_gpu=bool(gpus),
                resources_per_worker={"CPU": each} | ({"GPU": 1} if gpus else {}),
            ),
            run_config=ray.train.RunConfig(
                storage_path=str(scratch),
                failure_config=ray.train.FailureConfig(RESTARTS),
                # Or a short run may end in a traceback of Ray's own. Its log files keep everything.
                logging_config=ray.train.LoggingConfig("CRITICAL"),  # type: ignore[call-arg]
            ),
        )
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            cause = str(error).strip().splitlines()[-1]
            raise HabitusError(f"Training failed {RESTARTS + 1} times. Lastly: {cause}") from error
        if mistake.exists():
            raise HabitusError(mistake.read_text(encoding="utf-8"))
    return load(folder)
