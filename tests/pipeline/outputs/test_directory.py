import shutil
from pathlib import Path

import gwtk
from gwtk.pipeline.outputs.directory import lock_output_directory


def test_overwrite_replaces_different_run_but_no_input_or_unrelated_file(cli, cli_error, strain_path):
    command = ["run", strain_path, "--out", "out", "--no-plots", "--gps"]
    assert cli(*command, 1_400_000_012)[0] == 0
    Path("out/notes.md").write_text("user content")
    assert "out contains a different run" in cli_error(*command, 1_400_000_036)
    assert cli(*command, 1_400_000_036, "--overwrite")[0] == 0
    assert [path.name for path in Path("out/triggers").glob("*.npz")] == ["00000_X1-Simulated_1400000036.000.npz"]
    assert Path("out/notes.md").read_text() == "user content"
    in_place_command = ["run", "out/strain.clean.hdf5", "--channel", "X1:Simulated_clean", "--out", "out"]
    assert "would be overwritten" in cli_error(*in_place_command, "--overwrite")


def test_locked_directory_is_rejected_even_with_overwrite(cli_error, strain_path, tmp_path):
    with lock_output_directory(tmp_path / "out", {"fingerprint": "first", "files": []}, [], overwrite=False):
        assert "Another run is working in out" in cli_error("run", strain_path, "--out", "out", "--overwrite")
    assert '"first"' in Path("out/run.json").read_text()


def test_run_without_results_is_replaced_without_overwrite(cli, cli_error, strain_path):
    command = ["run", strain_path, "--gps", 1_400_000_012, "--out", "out", "--no-plots"]
    with lock_output_directory(Path("out"), {"fingerprint": "failed", "files": ["results.csv"]}, [], overwrite=False):
        pass
    assert cli(*command, "--preset", "fast")[0] == 0
    assert "contains a different run" in cli_error(*command)


def test_outputs_in_input_directory_do_not_change_input_discovery(strain_path, tmp_path):
    (directory := tmp_path / "data" / "day").mkdir(parents=True)
    shutil.copy(strain_path, directory)
    result, resumed_result = (gwtk.run(directory, preset="fast", out=directory, plots=False) for _ in range(2))
    assert resumed_result.rows == result.rows
    sources = [row["source"] for row in gwtk.run(directory.parent, preset="fast").rows]
    assert sources == [str(directory / "strain.hdf5")] * 3
