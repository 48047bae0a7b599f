from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import gwtk


@pytest.fixture(scope="session")
def strain_path(tmp_path_factory):
    """An HDF5 file with three glitches 24 s apart, which are therefore processed in one batch."""
    directory = tmp_path_factory.mktemp("strain")
    gwtk.simulate(directory, classes=["Blip", "Tomte"], count=3, snr=(30, 30), spacing=24, sample_rate=1024)
    return directory / "strain.hdf5"


@pytest.fixture(scope="session")
def assert_matches_serial_run(strain_path, tmp_path_factory):
    """Return a function that asserts that a directory's table and strain equal a serial scan's of `strain_path`."""
    expected_directory = tmp_path_factory.mktemp("serial")
    gwtk.run(strain_path, out=expected_directory, plots=False, workers=1)

    def assert_outputs_equal(output_directory):
        tables = (pd.read_csv(Path(directory, "results.csv")) for directory in (output_directory, expected_directory))
        pd.testing.assert_frame_equal(*tables, check_exact=True)
        with (
            h5py.File(Path(output_directory, "strain.clean.hdf5")) as actual,
            h5py.File(expected_directory / "strain.clean.hdf5") as expected,
        ):
            assert actual.keys() == expected.keys()
            assert all(np.array_equal(actual[name], expected[name]) for name in actual)

    return assert_outputs_equal
