"""The training loop, which keeps the weights of the best epoch and resumes from a checkpoint."""

import json
import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from gwtk.core import Array, Backbone, GwtkError
from gwtk.io.atomic import write_bytes
from gwtk.learning.data.scalogram_cache import ScalogramCache, map_in_threads, prefetch_in_processes
from gwtk.learning.examples import Example, sample_balanced_epoch
from gwtk.learning.options import TrainOptions
from gwtk.learning.train.saliency_loss import DifferentiableGradCam, capture_activations, compute_saliency_losses
from gwtk.network.hardware import select_device, select_dtype
from gwtk.network.images import Imager
from gwtk.network.model import get_trainable_state
from gwtk.report.progress import track_progress

log = logging.getLogger("gwtk")

TrainingHistory = list[dict[str, float]]

_LABEL_SMOOTHING = 0.03
_DEFAULT_LEARNING_RATE = 2.5e-3
_WARMUP_FRACTION = 0.1
"""Fraction of the steps over which the learning rate rises linearly. Cosine annealing follows."""
_MIN_DEFAULT_EPOCHS, _MIN_DEFAULT_STEPS = 4, 300


@dataclass
class Trainer:
    network: nn.Module
    backbone: Backbone
    classes: Sequence[str]
    cache: ScalogramCache
    options: TrainOptions
    checkpoint_path: Path
    show_progress: bool = False

    def fit_network(self, training: Sequence[Example], validation: Sequence[Example]) -> TrainingHistory:
        """Train the network, restore the epoch with the lowest validation loss, and return each epoch's metrics."""
        options, network = self.options, self.network
        self._device = select_device(options.device)
        network.to(device=self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimizer = torch.optim.AdamW(
            [parameter for parameter in network.parameters() if parameter.requires_grad], fused=True
        )
        steps_per_epoch = self._count_batches(training)
        epoch_count = options.epochs or max(_MIN_DEFAULT_EPOCHS, math.ceil(_MIN_DEFAULT_STEPS / steps_per_epoch))
        peak_learning_rate = options.learning_rate or _DEFAULT_LEARNING_RATE / (5 if options.start_from else 1)
        history, best_state = self._load_checkpoint(optimizer)

        for epoch in range(len(history) + 1, epoch_count + 1):
            torch.manual_seed(options.seed + epoch)
            start_time, self._loading_time_s = time.perf_counter(), 0.0
            epoch_examples = sample_balanced_epoch(training, np.random.default_rng([options.seed, epoch]))
            training_metrics = []
            for step, (loss, accuracy) in enumerate(
                self._iterate_batch_losses(epoch_examples, epoch, f"Epoch {epoch} of {epoch_count}")
            ):
                optimizer.param_groups[0]["lr"] = peak_learning_rate * _compute_learning_rate_factor(
                    ((epoch - 1) * steps_per_epoch + step + 0.5) / epoch_count / steps_per_epoch
                )
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                training_metrics.append((loss.item(), accuracy))
            with torch.no_grad():
                validation_metrics = [
                    (loss.item(), accuracy)
                    for loss, accuracy in self._iterate_batch_losses(validation, 0, "Validating")
                ]
            metric_values = [
                *np.mean(training_metrics, axis=0),
                *np.mean(validation_metrics, axis=0),
                time.perf_counter() - start_time,
                self._loading_time_s,
            ]
            metric_names = ("loss", "accuracy", "validation_loss", "validation_accuracy", "seconds", "loading_seconds")
            row = {name: round(float(value), 5) for name, value in zip(metric_names, metric_values, strict=True)}
            if not np.isfinite(metric_values).all():
                raise GwtkError(
                    f"Training diverged in epoch {epoch} with learning_rate={peak_learning_rate:g}. "
                    "Set a lower value with --set learning_rate=VALUE."
                )
            if all(row["validation_loss"] <= previous_row["validation_loss"] for previous_row in history):
                best_state = {name: tensor.clone() for name, tensor in get_trainable_state(network).items()}
            history.append(row)
            self._save_checkpoint(optimizer, history, best_state)
            if epoch % math.ceil(epoch_count / 10) == 0:
                log.info(
                    "Epoch %d of %d: training accuracy %.1f%%, validation accuracy %.1f%%",
                    epoch,
                    epoch_count,
                    100 * row["accuracy"],
                    100 * row["validation_accuracy"],
                )
        network.load_state_dict(best_state, strict=False)
        return history

    def _count_batches(self, examples: Sequence[Example]) -> int:
        return max(1, len(examples) // self.options.batch)

    def _iterate_batch_losses(
        self, examples: Sequence[Example], epoch: int, description: str
    ) -> Iterator[tuple[Tensor, float]]:
        """Yield each batch's loss and accuracy. `epoch` 0 is validation: deterministic, without the saliency loss."""
        self.network.train(epoch > 0)
        use_bfloat16 = select_dtype(self.options.precision, self._device, self.backbone) == torch.bfloat16
        batches = np.array_split(np.arange(len(examples)), self._count_batches(examples))
        # With a GPU the CPU cores are idle, and only worker processes compute images as fast as it consumes them.
        map_in_parallel = prefetch_in_processes if self._device.type == "cuda" else map_in_threads
        images_and_masks = map_in_parallel(
            lambda index: self._load_image_and_mask(examples[index], epoch, index), range(len(examples))
        )
        grad_cam = DifferentiableGradCam(self.backbone)
        for batch_indices in track_progress(batches, description, len(batches), show=self.show_progress):
            start_time = time.perf_counter()
            images, masks = zip(*(next(images_and_masks) for _ in batch_indices), strict=True)
            inputs = torch.from_numpy(np.stack(images)[:, None]).to(self._device, memory_format=torch.channels_last)
            labels = torch.tensor(
                [self.classes.index(str(examples[int(index)].label)) for index in batch_indices], device=self._device
            )
            self._loading_time_s += time.perf_counter() - start_time
            with (
                torch.autocast(self._device.type, torch.bfloat16, use_bfloat16),
                capture_activations(self.network, self.backbone) as activations,
            ):
                logits = self.network(inputs).float()
            loss = nn.functional.cross_entropy(logits, labels, label_smoothing=_LABEL_SMOOTHING)
            masked_indices = [index for index, mask in enumerate(masks) if mask is not None]
            if masked_indices and all(activation.requires_grad for activation in activations):
                true_masks = torch.from_numpy(np.stack([masks[index] for index in masked_indices])).to(self._device)
                maps = grad_cam.compute_maps(logits.gather(1, labels[:, None]), activations, true_masks.shape[1:])
                loss = (
                    loss
                    + self.options.map_weight
                    * compute_saliency_losses(maps[masked_indices], true_masks, inputs[masked_indices]).mean()
                )
            yield loss, (logits.argmax(dim=1) == labels).float().mean().item()

    def _load_image_and_mask(self, example: Example, epoch: int, index: int) -> tuple[Array, Array | None]:
        """Return an augmented image, and its ground-truth mask if it has one and the saliency loss is enabled."""
        preprocessor, options, seed = self.cache.preprocessor, self.options, [self.options.seed, epoch, index, 1]
        simulator = example.simulator if epoch and options.redraw else None
        arrays = self.cache.compute_arrays(simulator(epoch)) if simulator else self.cache.get_arrays(example)
        image = preprocessor.build_augmented_view(arrays["image"], np.random.default_rng(seed), options)
        ground_truth = arrays.get("truth") if epoch and options.map_weight else None
        if ground_truth is None or not ground_truth.any() or not isinstance(preprocessor, Imager):
            return image, None
        return image, preprocessor.build_ground_truth_mask(ground_truth, np.random.default_rng(seed), options)

    def _save_checkpoint(
        self, optimizer: torch.optim.Optimizer, history: TrainingHistory, best_state: dict[str, Tensor]
    ) -> None:
        sections = {"best": best_state, "now": get_trainable_state(self.network), **optimizer.state_dict()["state"]}
        flat_tensors = {
            f"{section}/{name}": tensor.cpu().contiguous()
            for section, tensors in sections.items()
            for name, tensor in tensors.items()
        }
        write_bytes(self.checkpoint_path, save(flat_tensors, {"history": json.dumps(history)}))

    def _load_checkpoint(self, optimizer: torch.optim.Optimizer) -> tuple[TrainingHistory, dict[str, Tensor]]:
        if not self.checkpoint_path.exists():
            return [], {}
        sections: dict[str, Any] = {}
        for key, tensor in load_file(self.checkpoint_path).items():
            section, _, name = key.partition("/")
            sections.setdefault(section, {})[name] = tensor
        with safe_open(self.checkpoint_path, "pt") as file:
            history: TrainingHistory = json.loads(file.metadata()["history"])
        self.network.load_state_dict(sections.pop("now"), strict=False)
        best_state, parameters = sections.pop("best"), optimizer.param_groups[0]["params"]
        # The fused optimizer requires each moment to have the same memory layout as its parameter.
        state = {
            int(index): {
                name: torch.empty_like(parameters[int(index)]).copy_(tensor) if tensor.ndim else tensor
                for name, tensor in tensors.items()
            }
            for index, tensors in sections.items()
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        log.info("Resuming after epoch %d.", len(history))
        return history, best_state


def _compute_learning_rate_factor(progress_fraction: float) -> float:
    return min(
        progress_fraction / _WARMUP_FRACTION,
        (1 + math.cos(math.pi * max(progress_fraction - _WARMUP_FRACTION, 0) / (1 - _WARMUP_FRACTION))) / 2,
    )
