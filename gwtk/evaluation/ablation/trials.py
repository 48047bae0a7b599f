"""The trials of an ablation study: injections, labelled glitches or labelled audio clips."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

import numpy as np

from gwtk.core import GwtkError
from gwtk.evaluation.ablation.stages import run_audio_trial, run_glitch_trial, run_injection_trial
from gwtk.evaluation.ablation.study import DEFAULT_TRIAL_COUNT, Study
from gwtk.evaluation.classification_metrics import flag_training_examples, get_true_labels
from gwtk.evaluation.dispatch import is_labelled
from gwtk.evaluation.injection_generator import format_snr_level, generate_injection
from gwtk.io.audio import has_only_audio_files
from gwtk.io.file_cache import get_file_signature
from gwtk.io.strain.streams import StrainStream
from gwtk.learning.data.sources import find_examples
from gwtk.learning.examples import Example
from gwtk.learning.options import DataOptions
from gwtk.network.model import Model
from gwtk.pipeline.inputs.run_data import open_streams
from gwtk.pipeline.options import InputOptions, RunOptions
from gwtk.pipeline.rows import Row

log = logging.getLogger("gwtk")


@dataclass(frozen=True)
class Trial:
    id_columns: Row
    """The columns that identify the trial, including its true `class`."""
    task: Callable[[], list[Row]]
    """Returns one row per variant."""


@dataclass(frozen=True)
class StudyData:
    study: Study
    is_audio: bool
    has_custom_classes: bool = False
    """Whether none of the data's labels is a class of the model."""
    examples: Sequence[Example] = ()
    noise_streams: Sequence[StrainStream] = ()

    @classmethod
    def from_study(cls, study: Study) -> StudyData:
        options, model = study.options, study.variant_overrides[0].get("model", study.base_flags.get("model"))
        metadata = Model.from_directory(None if model is None else str(model)).card
        data_flags = options.model_dump(include=set(DataOptions.model_fields), exclude_unset=True)
        is_audio = metadata.domain == "sound" or study.base_flags.get("preset") == "acoustic"
        is_audio = is_audio or (model is None and not options.whitened and has_only_audio_files(options.data))
        if is_audio or options.triggers or is_labelled(list(options.data), metadata):
            classes = options.classes if "classes" in options.model_fields_set else None
            examples = find_examples("sound" if is_audio else "strain", DataOptions(**data_flags), "scoring", classes)
            return cls(
                study, is_audio, not set(get_true_labels(examples, metadata.classes)) & set(metadata.classes), examples
            )
        inputs = InputOptions(channels=options.channels, sample_rate=data_flags.get("sample_rate"))
        run_options = RunOptions(inputs=inputs, whitened=options.whitened)
        return cls(study, False, noise_streams=open_streams(run_options, options.data, []) if options.data else ())

    def compute_fingerprint(self) -> str:
        """Return a string that changes when the input files, examples or labels change."""
        file_signatures = [
            get_file_signature(Path(recording.source))
            for stream in self.noise_streams
            for recording in stream.recordings
        ]
        return ascii([file_signatures, [(example.cache_key, example.label) for example in self.examples]])

    def format_description(self) -> str:
        options = self.study.options
        sources = ", ".join(options.data or [str(options.triggers)])
        if self.examples:
            classes = ", ".join(sorted({str(example.label) for example in self.examples}))
            return f"labelled {'audio clips' if self.is_audio else 'glitches'} from {sources}, of the classes {classes}"
        noise = f"the real noise of {sources}" if self.noise_streams else f"simulated noise at {options.sample_rate} Hz"
        overlap_descriptions = {
            "none": "",
            "glitch": ", each overlapped by another glitch",
            "signal": ", each overlapped by a CBC signal",
        }
        glitches = (
            f"simulated glitches ({', '.join(options.classes)}) of SNR {', '.join(map(format_snr_level, options.snr))}"
        )
        return f"{glitches} in {noise}{overlap_descriptions[options.overlap]}, with seed {options.seed}"

    def build_trials(self, variants: Sequence[Any]) -> list[Trial]:
        return self._build_labelled_trials(variants) if self.examples else self._build_injection_trials(variants)

    def _build_injection_trials(self, variants: Sequence[Any]) -> list[Trial]:
        options, trials = self.study.options, []
        cases, run_options = list(product(options.snr, options.classes)), RunOptions(whitened=options.whitened)
        for index, (snr_level, label) in enumerate(islice(cycle(cases), options.samples or DEFAULT_TRIAL_COUNT)):
            injection_factory = partial(
                generate_injection, label, snr_level, index // len(cases), options, self.noise_streams, run_options
            )
            trials.append(Trial({"class": label}, partial(run_injection_trial, variants, index, injection_factory)))
        return trials

    def _build_labelled_trials(self, variants: Sequence[Any]) -> list[Trial]:
        rows, options = [example.id_columns for example in self.examples], self.study.options
        is_training_example = np.any(
            [flag_training_examples(model.folder, rows) for model in {variant.model for variant in variants}], axis=0
        )
        if is_training_example.all():
            raise GwtkError(
                f"All {len(rows)} examples are in a model's training or validation split. Provide held-out data."
            )
        if is_training_example.any():
            log.info(
                "Excluded %d of %d examples, which are in a model's training or validation split.",
                is_training_example.sum(),
                len(rows),
            )
        selected_indices = np.random.default_rng(options.seed).permutation(np.flatnonzero(~is_training_example))[
            : options.samples
        ]
        examples, trials = [self.examples[index] for index in sorted(selected_indices)], list[Trial]()
        for example, label in zip(examples, get_true_labels(examples, variants[0].model.card.classes), strict=True):
            loader: Any = example.loader
            task = (
                partial(run_audio_trial, variants, len(trials), example)
                if self.is_audio
                else partial(run_glitch_trial, variants, len(trials), loader.stream, loader.gps)
            )
            trials.append(Trial(example.id_columns | {"class": label}, task))
        return trials
