"""Prints the table of run times, or the named groups of its rows: ``speed.py [triggers] [transforms] ...``.

It needs an idle machine, and the reference libraries: ``pip install ".[peers]"`` and Debian's libfftw3-single3.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import DATA_DIRECTORY, print_timing_row, run_benchmarks, time_calls, time_command
from gwpy.timeseries import TimeSeries
from hard_triggers import time_signal_triggers, time_worst_case_triggers
from scanning import time_long_files, time_scan
from sounds import time_audio
from transforms import time_transforms

import gwtk
from gwtk.simulation import glitches
from gwtk.simulation.noise import NoiseCurve
from gwtk.simulation.waveform_grid import WaveformGrid

CLASSES = ["Blip", "Whistle", "Scattered_Light"]


def time_baseline_inference():
    """Return the time of the paper's inference with PyWavelets, timm and pytorch-grad-cam, in seconds.

    It includes no whitening, no subtraction and no signal search.
    """
    import pywt
    import timm
    import torch
    from pytorch_grad_cam import GradCAMPlusPlus

    network, image = timm.create_model("resnet50").eval(), torch.rand(1, 3, 224, 224)
    samples, scales = np.random.default_rng(0).standard_normal(4 * 4096), 8 * 4096 / np.geomspace(10, 2000, 192)

    def run_inference():
        pywt.cwt(samples, scales, "cmor0.25-8", method="fft")
        with torch.no_grad():
            for _ in range(9):
                network(image)
        with GradCAMPlusPlus(network, [network.layer1[-1], network.layer2[-1], network.layer4[-1]]) as cam:
            return cam(image, None), cam(image, None)

    return time_calls(run_inference, 4)[1]


def measure_marginal_cost(directory, gps_times, *flags, core_count=None):
    """Return the time in seconds that each further trigger adds to ``gwtk run``, and the size of its files in MB."""
    durations_s, subset_count = [], len(gps_times) // 8
    for selected_times in (gps_times[:subset_count], gps_times):
        gps_flags = [argument for gps in selected_times for argument in ("--gps", gps)]
        arguments = (
            "run",
            Path(directory, "strain.hdf5"),
            *gps_flags,
            *flags,
            "--out",
            Path(directory, "out"),
            "--overwrite",
        )
        durations_s.append(time_command(*arguments, core_count=core_count)[0])
    size_mb = sum(path.stat().st_size for path in Path(directory).glob("out/triggers/*")) / len(gps_times) / 1e6
    return (durations_s[1] - durations_s[0]) / (len(gps_times) - subset_count), size_mb


def time_triggers():
    baseline_s = time_baseline_inference()
    with tempfile.TemporaryDirectory() as directory:
        simulation = gwtk.simulate(directory, classes=CLASSES, count=72, snr=(10, 40), spacing=24, seed=31)
        gps_times = [injection.gps for injection in simulation.injections]
        trigger_s, size_mb = measure_marginal_cost(directory, gps_times)
        print_timing_row("A trigger", trigger_s, "baseline inference", baseline_s, f"{size_mb:.3f} MB of files")
        print_timing_row(
            "The same", trigger_s, "on one core", measure_marginal_cost(directory, gps_times, core_count=1)[0]
        )
        trigger_s = measure_marginal_cost(directory, gps_times, "--preset", "fast")[0]
        print_timing_row("A trigger, `--preset fast`", trigger_s, "baseline inference", baseline_s)
        print_timing_row(
            "The same",
            trigger_s,
            "on one core",
            measure_marginal_cost(directory, gps_times, "--preset", "fast", core_count=1)[0],
        )
    for suffix, preset in (("", None), (", `fast`", "fast")):
        latencies_s = [
            time_calls(partial(gwtk.run, simulation.strain, gps, preset=preset), 1)[1] for gps in gps_times[:9]
        ]
        print_timing_row(
            f"A single trigger in Python, with no files{suffix}",
            np.median(latencies_s),
            "baseline inference",
            baseline_s,
        )


def time_directory_scan(case, directory, data_duration_s):
    elapsed_s, _ = time_command("run", *Path(directory).glob("*.hdf5"), "--out", Path(directory, "out"))
    print_timing_row(
        case,
        elapsed_s,
        "real time",
        data_duration_s,
        f"{len(list(Path(directory).glob('out/triggers/*.png')))} triggers",
    )


def time_two_detector_hour():
    with tempfile.TemporaryDirectory() as directory:
        for seed, (name, spacing_s) in enumerate({"H1": 60.6, "L1": 61}.items(), 32):
            strain = gwtk.simulate(classes=CLASSES, count=60, snr=(12, 40), spacing=spacing_s, seed=seed).strain
            # L1 starts 3 s later, so that no glitches are coincident.
            strain.name, strain.t0 = f"{name}:Strain", strain.t0.value + 3 * (name == "L1")
            strain[: 3600 * 4096].write(Path(directory, f"{name}.hdf5"))
        time_directory_scan("An hour of two detectors with 60 glitches each, to frames and a report", directory, 3600)


def time_scattering_hour(duration_s=3600, sample_rate=4096):
    rng, grid = np.random.default_rng(34), WaveformGrid.from_noise_curve(sample_rate, NoiseCurve(lines=()))
    whitened = rng.standard_normal(duration_s * sample_rate)
    for start in range(0, (duration_s - 8) * sample_rate, 4 * sample_rate):
        whitened[start : start + 8 * sample_rate] += glitches.generate_waveform(
            "Scattered_Light", rng, grid, rng.uniform(15, 40)
        )
    with tempfile.TemporaryDirectory() as directory:
        strain = TimeSeries(
            NoiseCurve().colour_samples(whitened, sample_rate),
            t0=1_400_000_000,
            sample_rate=sample_rate,
            name="L1:Strain",
        )
        strain.write(Path(directory, "L1.hdf5"))
        time_directory_scan("An hour of one detector with an arch every 4 s", directory, duration_s)


def time_start_up():
    print_timing_row("`gwtk --help`", time_calls(partial(time_command, "--help"), 3)[1])
    with tempfile.TemporaryDirectory() as directory:
        run_example = partial(time_command, "run", "--out", directory, "--overwrite")
        print_timing_row("`gwtk run` on its example, with start-up", time_calls(run_example, 1)[1])


def time_trigger_tables():
    for trigger_count in (100, 1000):
        with tempfile.TemporaryDirectory() as directory:
            gwtk.simulate(
                directory, classes=["Blip", "Tomte"], count=trigger_count, snr=(15, 40), spacing=12, sample_rate=1024
            )
            inputs = Path(directory, "strain.hdf5"), "--triggers", Path(directory, "injections.csv")
            flags = "--preset", "fast", "--set", "frames=false", "--out", Path(directory, "out")
            elapsed_s, peak_gb = time_command("run", *inputs, *flags, measure_memory=True)
            print_timing_row(
                f"{trigger_count:,} triggers at 1024 Hz, `fast`, with no frame file",
                elapsed_s,
                note=f"{peak_gb:.2f} GB",
            )


def time_other_commands():
    glitch_inputs = (
        DATA_DIRECTORY / "glitches",
        "--triggers",
        DATA_DIRECTORY / "glitches" / "glitches.csv",
        "--whitened",
    )
    variant_flags = "--vary", "scorer=eta,otsu,fixed", "--vary", "reconstructor=adaptive,dwt,threshold,bandpass"
    cases = {
        "`gwtk simulate`, 100 glitches": ["simulate", "--count", 100],
        "`gwtk transform`, 142 clips": ["transform", DATA_DIRECTORY / "audio"],
        "`gwtk classify`, 30 glitches": ["classify", *glitch_inputs],
        "`gwtk embed`, 30 glitches": ["embed", *glitch_inputs],
        "`gwtk evaluate`, 120 injections": ["evaluate", "--samples", 10],
        "`gwtk ablate`, 12 variants on 20 injections": ["ablate", *variant_flags, "--samples", 20],
    }
    for case, arguments in cases.items():
        with tempfile.TemporaryDirectory() as directory:
            print_timing_row(case, time_command(*arguments, "--out", directory)[0])


if __name__ == "__main__":
    print("| Case | gwtk | Reference | Ratio | |\n|---|---|---|---|---|")
    run_benchmarks(
        triggers=time_triggers,
        signal_triggers=time_signal_triggers,
        hard_triggers=time_worst_case_triggers,
        hour=time_two_detector_hour,
        scattering=time_scattering_hour,
        many_triggers=time_trigger_tables,
        long_files=time_long_files,
        scan_speed=time_scan,
        transforms=time_transforms,
        sound_speed=time_audio,
        start_up=time_start_up,
        other_commands=time_other_commands,
    )
