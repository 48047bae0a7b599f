"""Input and output of audio clips with any sample rate, duration and channel count."""

import logging
import mimetypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from gwtk.core import Array, GwtkError
from gwtk.io.atomic import replace_atomically
from gwtk.io.class_directories import find_dataset_files
from gwtk.io.directories import walk_directory
from gwtk.io.strain.loader import is_strain_file
from gwtk.io.strain.raw_formats import check_audio_length_known

log = logging.getLogger("gwtk")

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".au", ".caf", ".w64", ".rf64")
_SUFFIXES_WITHOUT_MEDIA_TYPE = (".wma", ".amr", ".ape", ".wv", ".ac3", ".m4b")
"""Audio formats that are missing from the media type database of some systems."""
MAX_CLIP_SAMPLES = 1 << 29
"""Limit on the total over all channels. It equals nine hours of one channel at 16 kHz."""


@dataclass(frozen=True)
class AudioClip:
    source: str
    samples: Array
    """Shape (channel_count, sample_count)."""
    sample_rate: int

    def select_channel(self, channel_index: int | None) -> AudioClip:
        """Return the channel at `channel_index`, which starts at 1, or all channels if it is None."""
        if channel_index and channel_index > len(self.samples):
            raise GwtkError(f"{self.source} has no channel {channel_index}: its channel count is {len(self.samples)}.")
        return AudioClip(self.source, self.samples[[channel_index - 1]], self.sample_rate) if channel_index else self

    def resample(self, sample_rate: int) -> AudioClip:
        if sample_rate == self.sample_rate:
            return self
        from scipy import signal

        # Resample by FFT, because a filter's roll-off would attenuate the highest frequencies. Reflection padding to
        # whole seconds makes the output length an integer.
        input_rate, sample_count = self.sample_rate, self.samples.shape[1]
        padded = np.pad(self.samples, ((0, 0), (input_rate, input_rate + -sample_count % input_rate)), "reflect")
        samples = signal.resample(padded, padded.shape[1] // input_rate * sample_rate, axis=1)
        return AudioClip(
            self.source, samples[:, sample_rate:][:, : max(2, sample_count * sample_rate // input_rate)], sample_rate
        )


def is_audio_file(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def is_strain_or_audio_file(path: Path) -> bool:
    return is_strain_file(path) or is_audio_file(path)


def has_only_audio_files(paths: Sequence[str]) -> bool:
    directories = [path for path in paths if Path(path).is_dir()]
    dataset_files = (
        find_dataset_files(directories, is_strain_or_audio_file, "strain or audio", None) if directories else []
    )
    return bool(dataset_files) and all(is_audio_file(dataset_file.path) for dataset_file in dataset_files)


def warn_of_unsupported_clips(paths: Sequence[str]) -> None:
    """Log the audio and video files under the directories in `paths` that libsndfile cannot decode."""
    files = [
        str(file)
        for directory in filter(Path.is_dir, map(Path, paths))
        for file in walk_directory(directory, _is_unsupported_media_file)
        if file.is_file()
    ]
    if files:
        log.warning(
            "Ignored %d clips in an unsupported format: %s. Convert them to WAV or FLAC.",
            len(files),
            ", ".join(files[:5]) + ", ..." * (len(files) > 5),
        )


def _is_unsupported_media_file(path: Path) -> bool:
    media_type = mimetypes.guess_file_type(path.name.lower())[0] or ""
    return not is_audio_file(path) and (
        media_type.startswith(("audio/", "video/")) or path.suffix.lower() in _SUFFIXES_WITHOUT_MEDIA_TYPE
    )


def read_audio_header(path: Path) -> tuple[int, float]:
    """Return the sample rate in Hz and the duration in seconds."""
    with _open_audio_file(path) as file:
        return file.samplerate, file.frames / file.samplerate


def read_audio(path: Path) -> AudioClip:
    with _open_audio_file(path) as file:
        clip = AudioClip(str(path), file.read(dtype="float32", always_2d=True).T, file.samplerate)
    if not np.isfinite(clip.samples).all():
        raise GwtkError(f"The clip {path} contains NaN or infinite samples.")
    return clip


def write_audio(path: Path, clip: AudioClip) -> None:
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        soundfile.write(file, clip.samples.T, clip.sample_rate, "FLOAT", format="WAV")


@contextmanager
def _open_audio_file(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        with soundfile.SoundFile(path) as file:
            check_audio_length_known(str(path), file.frames)
            if not 2 <= file.frames <= MAX_CLIP_SAMPLES // file.channels:
                raise GwtkError(
                    f"The clip {path} has {file.frames * file.channels:,} samples. The supported range is 2 to "
                    f"{MAX_CLIP_SAMPLES:,}."
                )
            yield file
    except soundfile.LibsndfileError as error:
        raise GwtkError(f"The clip {path} cannot be read ({error.error_string}). Replace or remove it.") from error
