"""The training loop. Accelerate runs it in one process or many, on CPUs or GPUs."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from filelock import FileLock, Timeout

from monitord.errors import MonitordError, UsageError
from monitord.offline.openwhistle.clips import SPLITS, Clip, Split
from monitord.offline.openwhistle.encoders.weights import explained
from monitord.offline.openwhistle.pretrain import folder as folders
from monitord.offline.openwhistle.pretrain import store
from monitord.offline.openwhistle.pretrain.objective import Objective
from monitord.offline.openwhistle.pretrain.presets import Preset
from monitord.record.messages import Message

GRADIENT_NORM = 10.0

# The other processes wait for this long while the first one prepares the audio.
_PATIENCE = timedelta(days=1)


def pretrain(clips: Sequence[Clip], preset: Preset, folder: Path) -> Iterator[Message]:
    """Start or resume a run on the `train` clips. The first process yields figures at each checkpoint.

    The `validation` clips are only scored, and the `test` clips are not read.
    """
    gpu = torch.cuda.is_available()
    accelerator = Accelerator(
        cpu=not gpu,
        mixed_precision="fp16" if gpu else "no",
        kwargs_handlers=[
            # Layer drop leaves some weights out of a step.
            DistributedDataParallelKwargs(find_unused_parameters=preset.network["layerdrop"] > 0),
            InitProcessGroupKwargs(backend=None, timeout=_PATIENCE),
        ],
    )
    splits = {split: own for split in SPLITS[:2] if (own := [c for c in clips if c.split == split])}
    paths = {split: folder / folders.AUDIO / f"{split}.int16" for split in splits}
    with ExitStack() as stack:
        if accelerator.is_main_process:
            try:
                stack.enter_context(FileLock(folder / ".lock", timeout=0))
            except Timeout as error:
                raise UsageError(f"another run is writing to {folder}") from error
            folders.claim(folder, preset, clips)
            (folder / folders.AUDIO).mkdir(exist_ok=True)
            resumed = (folder / folders.STATE_FILE).exists()
            for split, path in paths.items():
                if not (resumed and path.with_suffix(".npy").exists()):
                    store.write(splits[split], preset.crop_s[0], path)
        accelerator.wait_for_everyone()
        stores = {split: store.Store(path, preset) for split, path in paths.items()}
        stack.enter_context(torch.random.fork_rng([accelerator.device] if gpu else []))
        yield from _Run(accelerator, preset, stores, folder).steps()
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            shutil.rmtree(folder / folders.AUDIO)
    accelerator.end_training()


class _Run:
    """All that is random in a batch comes from the seed, the step and the batch's number.

    So a run learns the same whether or not it was resumed, and however many processes share it.
    """

    def __init__(
        self, accelerator: Accelerator, preset: Preset, stores: dict[Split, store.Store], folder: Path
    ) -> None:
        self._accelerator, self._preset, self._stores, self._folder = accelerator, preset, stores, folder
        torch.manual_seed(preset.seed)
        self._objective = Objective(preset).to(accelerator.device)
        adam = torch.optim.AdamW(self._objective.parameters(), betas=(0.9, 0.98), eps=1e-6, weight_decay=0.01)
        self._step = 0
        if state := folders.state(folder):
            with explained(f"{folder / folders.STATE_FILE} is damaged"):
                self._objective.model.load_state_dict(state["model"])
                adam.load_state_dict(state["adam"])
                self._step = int(state["step"])
                if accelerator.scaler and state["scaler"]:
                    accelerator.scaler.load_state_dict(state["scaler"])
        if self._step > preset.steps:
            raise UsageError(f"the run in {folder} has taken {self._step:,} steps; name a new folder")
        self._shared, self._adam = accelerator.prepare(self._objective, adam)

    def steps(self) -> Iterator[Message]:
        preset, losses = self._preset, []
        yield from self._checkpoint(None)
        while self._step < preset.steps:
            losses.append(self._learn())
            self._step += 1
            if self._step % preset.report_steps == 0 or self._step == preset.steps:
                loss = self._accelerator.reduce(torch.stack(losses).mean(), "mean")
                if not loss.isfinite():
                    raise MonitordError(f"the loss is not finite by step {self._step}; lower --learning-rate")
                yield from self._checkpoint(loss.item())
                losses = []

    def _learn(self) -> torch.Tensor:
        accelerator, preset = self._accelerator, self._preset
        self._objective.model.set_gumbel_temperature(preset.temperature_at(self._step))
        for group in self._adam.param_groups:
            group["lr"] = preset.rate_at(self._step)
        self._shared.train()
        # Every process takes as many batches as the others.
        processes, losses = accelerator.num_processes, []
        turns = -(-preset.batches // processes)
        for turn in range(turns):
            rng = np.random.default_rng(
                [preset.seed, self._step, turn * processes + accelerator.process_index]
            )
            torch.manual_seed(rng.integers(2**63))
            with accelerator.no_sync(self._shared) if turn < turns - 1 else nullcontext():
                loss = self._shared(self._objective.task(self._stores["train"].batch(rng), rng)).loss
                accelerator.backward(loss / turns)
            losses.append(loss.detach())
        accelerator.clip_grad_norm_(self._objective.parameters(), GRADIENT_NORM)
        self._adam.step()
        self._adam.zero_grad()
        return torch.stack(losses).mean()

    def _checkpoint(self, loss: float | None) -> Iterator[Message]:
        if not self._accelerator.is_main_process:
            return
        figures = self._validated()
        scaler = self._accelerator.scaler and self._accelerator.scaler.state_dict()
        state = {"adam": self._adam.state_dict(), "scaler": scaler, "step": self._step}
        folders.save(self._folder, self._objective.model, state)
        head = {"type": "pretraining", "schema": 1, "step": self._step, "steps": self._preset.steps}
        hours = self._stores["train"].duration_s / 3600
        yield {**head, "model": str(self._folder), "hours": hours, "loss": loss, **figures}

    @torch.no_grad()
    def _validated(self) -> dict[str, float | None]:
        """On the same crops and masks each time. Shares are in percent."""
        scales = {"validation_loss": 1, "accuracy": 100, "chance": 100, "perplexity": 1}
        if "validation" not in self._stores:
            return dict.fromkeys(scales)
        self._objective.eval()
        rng, held = np.random.default_rng(0), self._stores["validation"]
        tasks = (self._objective.task(held.batch(rng), rng) for _ in range(self._preset.validation_batches))
        means = torch.stack([torch.stack(self._objective(task)) for task in tasks]).mean(dim=0)
        if not means.isfinite().all():
            raise MonitordError(f"the loss is not finite by step {self._step}; lower --learning-rate")
        return {
            name: scale * mean for (name, scale), mean in zip(scales.items(), means.tolist(), strict=True)
        }
