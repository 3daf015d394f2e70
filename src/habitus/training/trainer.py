"""The training loop, for every method."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import chain, count, islice
from typing import Any

import numpy as np
from torch import Tensor

from habitus.allocator import keeping_freed_memory
from habitus.errors import HabitusError
from habitus.history.sampler import Sampler
from habitus.methods.base import Config, Method
from habitus.progress import console, progress_bar
from habitus.training.averaging import MovingAverage
from habitus.training.checkpoint import Checkpoint
from habitus.training.devices import prefetch
from habitus.training.distributed import DistributedContext
from habitus.training.interrupts import deferred_interrupt
from habitus.training.step import LoadedBatch, TrainingStep

MAX_DEFAULT_EPOCHS = 40
# Validation follows each epoch, and comes this often within a long one.
EXAMPLES_PER_CHECK, VALIDATION_EXAMPLES = 200_000, 4096
CHECKPOINT_SECONDS = 60
STATE_KEY = "standing"  # as stored checkpoints have it
WARMUP_STEPS = 20
# Every random choice is a function of the seed, one of these and a count, so a resumed run
# needs no generator's state.
SAMPLE, ORDER, STEP, VALIDATION = range(1, 5)


@dataclass
class TrainerState:
    """How far a run has come."""

    step: int = 0
    examples: int = 0
    best_step: int = 0
    best_loss: float | None = None
    checks_since_best: int = 0
    checks: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    def __init__(
        self,
        method: Method,
        sampler: Sampler,
        held_out: np.ndarray,
        config: Config,
        distributed: DistributedContext,
    ) -> None:
        self.method, self.sampler, self.config = method, sampler, config
        self.distributed = distributed
        self.step = TrainingStep(method, sampler, config.precision, distributed)
        self.state = TrainerState()
        self.best: dict[str, Tensor] = {}
        self.average = MovingAverage(method, config.averaging, method.averages_tables)

        self.users, size = np.flatnonzero(~held_out), config.batch_size
        validation = sampler.epoch(np.flatnonzero(held_out), size, self._rng(SAMPLE))
        self.validation = validation[: math.ceil(VALIDATION_EXAMPLES / size)]
        self.epoch_examples = int(sampler.per_epoch[self.users].sum())
        self.steps_per_epoch = math.ceil(self.epoch_examples / size)

    def checkpoint(self) -> Checkpoint:
        groups = {"weights": self.method.state_dict(), "adam": self.step.optimizer.state}
        groups |= {"best": self.best, "average": self.average.weights}
        return Checkpoint({STATE_KEY: asdict(self.state)}, groups)

    def restore(self, checkpoint: Checkpoint) -> None:
        self.state = TrainerState(**checkpoint.metadata[STATE_KEY])
        self.method.load_state_dict(checkpoint.groups["weights"])
        states = {"adam": self.step.optimizer.state, "average": self.average.weights}
        for group, tensors in states.items():
            for name, tensor in tensors.items():
                tensor.copy_(checkpoint.groups[group][name])
        self.best = checkpoint.groups.get("best", {})

    def run(self, save: Callable[[], None]) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Returns the best weights and a summary. Calls `save` now and then, and on Ctrl-C."""
        rng = self._rng(VALIDATION)  # Kernels compile on first use, which is not training time.
        self.step.evaluate(self.step.load(self.sampler.epoch(self.users[:1], 1, rng)[0], rng))
        started, examples_before = time.perf_counter(), self.state.examples
        with keeping_freed_memory():
            stopped_by = self._train(started, save)

        # A run that stops between checks may still end on its best weights. They are compared
        # without touching the state, so that resuming continues as if it had never stopped.
        state = self.state
        weights, step, loss = self.best, state.best_step, state.best_loss
        if not state.checks or state.checks[-1]["step"] != state.step or not weights:
            losses = self._validate()
            if self._is_best(losses):
                weights, step = self._copy_weights(), state.step
                loss = sum(losses.values()) if losses else None
        return weights, {
            "examples": state.examples - examples_before,
            "train_seconds": round(time.perf_counter() - started, 3),
            "epochs": round(state.step / self.steps_per_epoch, 2),
            "best_epoch": round(step / self.steps_per_epoch, 2),
            "validation_loss": loss,
            "stopped_by": stopped_by,
            "device": self.distributed.device.type,
            "processes": self.distributed.size,
            "precision": "bfloat16" if self.step.bfloat16 else "float32",
            "checks": state.checks,
        }

    def _train(self, started: float, save: Callable[[], None]) -> str:
        config, state = self.config, self.state
        last_step = self._last_step()
        check_every = max(1, EXAMPLES_PER_CHECK // config.batch_size)
        seconds, saved, recent, batches = 0.0, 0.0, [], self._batches()
        with progress_bar() as bar, deferred_interrupt() as interrupted:
            task = bar.add_task("Training", total=last_step, completed=state.step)
            while last_step is None or state.step < last_step:
                if state.checks_since_best >= config.patience:
                    return "patience"
                spent = seconds / (60 * (config.minutes or math.inf))
                if last_step and config.examples and not (config.epochs or config.minutes):
                    spent = state.step / last_step
                recent.append(self._take_step(next(batches), spent))
                bar.update(task, advance=1, description=f"Training, loss {recent[-1]:.3f}")
                if state.step % self.steps_per_epoch % check_every == 0:
                    self._check(sum(recent) / len(recent))
                    recent.clear()
                # All go by the leader's clock, and stop together.
                seconds, is_interrupted = self.distributed.all_reduce(
                    (time.perf_counter() - started) * self.distributed.is_leader,
                    interrupted.is_set(),
                )
                if is_interrupted or seconds - saved > CHECKPOINT_SECONDS:
                    save()
                    (saved,) = self.distributed.all_reduce(
                        (time.perf_counter() - started) * self.distributed.is_leader
                    )
                if is_interrupted:
                    raise KeyboardInterrupt
                if config.minutes and seconds > config.minutes * 60:
                    return "minutes"
        return "epochs"

    def _last_step(self) -> int | None:
        config = self.config
        if config.epochs or config.minutes:
            return config.epochs and config.epochs * self.steps_per_epoch
        if config.examples:
            return math.ceil(config.examples / config.batch_size)
        events = int(self.sampler.history.lengths.sum())
        wanted = config.default_examples(events) / self.epoch_examples
        epochs = math.ceil(wanted) if wanted < 2 else min(math.floor(wanted), MAX_DEFAULT_EPOCHS)
        return epochs * self.steps_per_epoch

    def _batches(self) -> Iterator[LoadedBatch]:
        """From the current step on."""
        first_epoch, done = divmod(self.state.step, self.steps_per_epoch)
        epochs = (
            self.sampler.epoch(self.users, self.config.batch_size, self._rng(ORDER, epoch))
            for epoch in count(first_epoch)
        )
        steps = enumerate(islice(chain.from_iterable(epochs), done, None), self.state.step)
        return prefetch(
            lambda step: self.step.load(step[1], self._rng(STEP, step[0], self.distributed.rank)),
            steps,
            self.distributed.device,
        )

    def _take_step(self, loaded: LoadedBatch, time_fraction: float) -> float:
        state = self.state
        state.step += 1
        state.examples += len(loaded.plan.users)
        self.method.before_step(state.step / self.steps_per_epoch, state.examples, time_fraction)
        own = self.step.train(loaded, state.step, self._learning_rate())
        (loss,) = self.distributed.all_reduce(own.item())
        if not math.isfinite(loss):
            raise HabitusError(
                f"The loss became {loss} at step {state.step}. "
                f"Try a lower learning_rate than {self.config.learning_rate:g}."
            )
        self.average.update(state.step)
        return loss

    def _learning_rate(self) -> float:
        """Depends on nothing that a resumed run may change, such as the number of epochs."""
        setbacks = sum(not check["best"] for check in self.state.checks)
        warmup = min(1, self.state.step / WARMUP_STEPS)
        return self.config.learning_rate * warmup * 0.5 ** (setbacks // 2)

    def _validate(self) -> dict[str, float]:
        """Each loss on the held-out users, with the same cuts and draws every time."""
        totals: dict[str, float] = {}
        rng = self._rng(VALIDATION, rank=self.distributed.rank)
        size = sum(len(plan.users) for plan in self.validation)
        with self.average.lent():
            for plan in self.validation:
                for name, loss in self.step.evaluate(self.step.load(plan, rng)).items():
                    totals[name] = totals.get(name, 0) + loss.item() * len(plan.users) / size
        return (
            dict(zip(totals, self.distributed.all_reduce(*totals.values()), strict=True))
            if totals
            else {}
        )

    def _is_best(self, losses: dict[str, float]) -> bool:
        state = self.state
        if state.best_loss is None:
            return True
        # A new stage of training has other terms, and its sum is not comparable.
        is_new_stage = losses.keys() != state.checks[-1]["validation"].keys()
        return is_new_stage or sum(losses.values()) < state.best_loss

    def _check(self, training_loss: float) -> None:
        state, losses, statistics = self.state, self._validate(), self.method.statistics()
        total, is_best = sum(losses.values()), self._is_best(losses)
        if losses and is_best:
            self.best = self._copy_weights()
            state.best_step, state.best_loss = state.step, total
        state.checks_since_best = 0 if is_best else state.checks_since_best + 1
        check = {"step": state.step, "training": training_loss, "validation": losses}
        state.checks.append(check | {"best": is_best, **statistics})

        parts = [f"Epoch {state.step / self.steps_per_epoch:.3g}: training {training_loss:.3f}"]
        if terms := ", ".join(f"{name} {loss:.3f}" for name, loss in losses.items()):
            parts.append(f"validation {total:.3f} ({terms})")
        parts += [f"{name.replace('_', ' ')} {number:g}" for name, number in statistics.items()]
        console.print(", ".join(parts))

    def _copy_weights(self) -> dict[str, Tensor]:
        weights = self.method.state_dict() | self.average.weights
        return {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}

    def _rng(self, purpose: int, number: int = 0, rank: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, purpose, number, rank])
