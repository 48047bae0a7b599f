"""A model directory: the metadata in ``model.json``, and the trained weights in ``weights.safetensors``."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, ValidationError, model_validator
from safetensors.numpy import load_file, save

from gwtk.config.network_options import AudioSpec, Domain, ImageSpec
from gwtk.core import Array, Backbone, GwtkError, Options
from gwtk.core.errors import format_error
from gwtk.io.atomic import write_bytes, write_json
from gwtk.network.migrations import migrate_metadata
from gwtk.simulation.class_traits import ClassTraits

if TYPE_CHECKING:
    from torch import Tensor, nn

METADATA_FILENAME, WEIGHTS_FILENAME = "model.json", "weights.safetensors"
BUNDLED_MODEL_NAMES = ("default", "fast")


class ModelMetadata(Options):
    """The content of ``model.json``."""

    format: Literal[3] = 3
    domain: Domain = "strain"
    classes: tuple[str, ...] = Field(min_length=2)
    class_traits: tuple[ClassTraits, ...]
    """One entry per element of `classes`, in the same order."""
    transform: dict[str, Any]
    backbone: dict[str, Any] | None
    """None for an anomaly detector, which is fitted to normal audio only and has no network."""
    image: ImageSpec = ImageSpec()
    sound: AudioSpec = AudioSpec()
    temperature: PositiveFloat = 1.0
    false_alarm_rate: float | None = Field(None, gt=0, lt=1)
    """The fraction of normal clips that an anomaly detector labels abnormal. None for a network."""
    base_sha256: str = ""
    """The checksum of the backbone's frozen weights, which the model directory does not contain."""
    weights_sha256: str = ""
    training: dict[str, Any] = Field(default_factory=dict)
    """The options and the metrics of the training run."""

    @model_validator(mode="before")
    @classmethod
    def _migrate_format(cls, stored: Any) -> Any:
        return migrate_metadata(stored)

    @model_validator(mode="after")
    def _validate_trait_count(self) -> Self:
        if len(self.class_traits) != len(self.classes):
            raise ValueError(f"class_traits has {len(self.class_traits)} entries for {len(self.classes)} classes")
        return self


@dataclass(frozen=True)
class Model:
    folder: Path
    card: ModelMetadata

    def __hash__(self) -> int:
        return hash(self.card.weights_sha256)

    @classmethod
    def from_directory(cls, directory: str | Path | None = None) -> Model:
        """Read and validate the model in `directory`, or the bundled model of that name."""
        path = Path("default" if directory is None else directory)
        if directory is None or (str(directory) in BUNDLED_MODEL_NAMES and not (path / METADATA_FILENAME).exists()):
            path = Path(str(resources.files("gwtk") / "models")) / path
        try:
            metadata = ModelMetadata.model_validate_json((path / METADATA_FILENAME).read_bytes())
            checksum = hashlib.sha256((path / WEIGHTS_FILENAME).read_bytes()).hexdigest()
        except OSError as error:
            raise GwtkError(f"{path} is not a model directory: {error}. Create a model with gwtk train.") from error
        except ValidationError as error:
            first_error = error.errors()[0]
            location, message = ".".join(map(str, first_error["loc"])), first_error["msg"].removeprefix("Value error, ")
            raise GwtkError(
                f"{path / METADATA_FILENAME} is corrupt or was written by a newer gwtk "
                f"({location or 'metadata'}: {message}). Restore the file, or upgrade gwtk."
            ) from error
        if checksum != metadata.weights_sha256:
            raise GwtkError(
                f"{path / WEIGHTS_FILENAME} is corrupt: its checksum differs from weights_sha256 in "
                f"{METADATA_FILENAME}. Restore the file, or retrain the model."
            )
        is_plugin_name_missing = "name" not in metadata.transform or "name" not in (metadata.backbone or {"name": ""})
        audio_spec = metadata.sound
        if is_plugin_name_missing or (
            metadata.domain == "sound" and not (audio_spec.sample_rate and audio_spec.seconds and audio_spec.levels)
        ):
            raise GwtkError(
                f"{path / METADATA_FILENAME} is corrupt: its 'transform', 'backbone' or 'sound' entry is incomplete. "
                "Restore the file, or retrain the model."
            )
        return cls(path.resolve(), metadata)

    @classmethod
    def write_arrays(cls, directory: Path, metadata: ModelMetadata, arrays: Mapping[str, Array]) -> Model:
        """Write the weights file. `directory` is not a valid model until `write_metadata` has been called."""
        content = save({name: np.array(array, order="C") for name, array in arrays.items()})
        write_bytes(directory / WEIGHTS_FILENAME, content)
        return cls(directory, metadata.model_copy(update={"weights_sha256": hashlib.sha256(content).hexdigest()}))

    @classmethod
    def write_network_weights(cls, directory: Path, metadata: ModelMetadata, network: nn.Module) -> Model:
        trainable_state = get_trainable_state(network.cpu())
        frozen_state = {name: tensor for name, tensor in network.state_dict().items() if name not in trainable_state}
        # float16 is precise enough for the kernels, but a batch norm's running variance can overflow it.
        arrays = {
            name: (tensor.half() if tensor.ndim > 1 else tensor).numpy() for name, tensor in trainable_state.items()
        }
        return cls.write_arrays(
            directory, metadata.model_copy(update={"base_sha256": _compute_checksum(frozen_state)}), arrays
        )

    def write_metadata(self, **fields: Any) -> Model:
        metadata = self.card.model_copy(update=fields)
        write_json(self.folder / METADATA_FILENAME, metadata.model_dump(mode="json"))
        return Model(self.folder, metadata)

    def read_arrays(self) -> dict[str, Array]:
        return load_file(self.folder / WEIGHTS_FILENAME)

    def load_network(self, backbone: Backbone) -> nn.Module:
        import torch

        network = backbone.build(len(self.card.classes))
        stored_state = {name: torch.tensor(array) for name, array in self.read_arrays().items()}
        try:
            missing_keys, unexpected_keys = network.load_state_dict(stored_state, strict=False)
        except RuntimeError as error:
            raise GwtkError(
                f"The weights in {self.folder} do not match the backbone ({format_error(error):.200}). "
                "Use the backbone options that the model was trained with."
            ) from error
        if unexpected_keys:
            raise GwtkError(
                f"The weights in {self.folder} do not match the backbone, which has no parameter "
                f"'{unexpected_keys[0]}'. Use the backbone options that the model was trained with."
            )
        state = network.state_dict()
        if _compute_checksum({name: state[name] for name in missing_keys}) != self.card.base_sha256:
            raise GwtkError(
                f"The backbone's base weights differ from those that {self.folder} was trained with, so its "
                "predictions would be invalid. Supply the original weights, or train a model with gwtk train."
            )
        return network


def get_trainable_state(network: nn.Module) -> dict[str, Tensor]:
    """Return the state that training modifies: the trainable parameters and the buffers."""
    frozen_names = {name for name, parameter in network.named_parameters() if not parameter.requires_grad}
    return {name: tensor for name, tensor in network.state_dict().items() if name not in frozen_names}


def _compute_checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].float().contiguous().numpy().data)
    return digest.hexdigest()
