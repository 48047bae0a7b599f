import pytest
import soundfile

import gwtk
from gwtk.io.audio import read_audio
from gwtk.io.strain.channels import StrainRequest
from gwtk.io.strain.loader import open_strain


def test_transform_files_warns_of_unsupported_clips(tmp_path, rng, caplog):
    (directory := tmp_path / "clips").mkdir()
    soundfile.write(directory / "a.wav", 0.1 * rng.standard_normal(16000), 16000)
    for name in ("b.M4A", "c.wma", "notes.pdf"):
        (directory / name).write_bytes(bytes(100))
    assert len(gwtk.transform_files(directory, out=tmp_path / "out", formats=["npz"])) == 1
    assert ("b.M4A" in caplog.text, "c.wma" in caplog.text, "notes.pdf" in caplog.text) == (True, True, False)


def test_audio_readers_reject_flac_without_length(tmp_path, rng):
    soundfile.write(path := tmp_path / "a.flac", 0.1 * rng.standard_normal(16000), 16000)
    content = bytearray(path.read_bytes())
    content[21] &= 0xF0  # the sample count starts in this byte, and the checksum follows it
    content[22:42] = bytes(20)
    path.write_bytes(content)
    for read_file in (read_audio, lambda path: open_strain([str(path)], StrainRequest())):
        with pytest.raises(gwtk.GwtkError, match="does not specify its length"):
            read_file(path)
