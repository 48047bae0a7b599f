import json
from pathlib import Path

import pytest

from gwtk.evaluation.ablation.study import Study
from gwtk.evaluation.ablation.variants import build_variants


def resolve_wavelets(study):
    variants = build_variants(study, is_audio=False, has_custom_classes=False, data_fingerprint="")
    plugin_configs = [variant.resolve_config().plugins["reconstructor"] for variant in variants]
    return [(config.name, getattr(config.options, "wavelet", None)) for config in plugin_configs]


@pytest.mark.parametrize(
    ("flags", "vary"),
    [
        ({"reconstructor.wavelet": "db4"}, "reconstructor=adaptive,dwt"),
        ({"variants": [{}, {"reconstructor": "dwt"}]}, "reconstructor.wavelet=db4"),
    ],
    ids=["shared_option", "default_plugin"],
)
def test_study_applies_plugin_option_only_to_plugins_that_define_it(tmp_path, flags, vary):
    study = Study.from_layers(None, flags | {"preset": "fast"}, vary)
    (record_path := tmp_path / "study.json").write_text(json.dumps(study.to_record()))
    recorded_study = Study.from_layers(record_path, {}, None)
    assert resolve_wavelets(study) == resolve_wavelets(recorded_study) == [("adaptive", None), ("dwt", "db4")]


def test_study_applies_plugin_option_to_plugin_selected_by_preset():
    study = Study.from_layers(None, {}, ["preset=fast,paper", "reconstructor.wavelet=sym8,db4"])
    assert study.format_variant_names() == [
        "preset=fast",
        "preset=paper, reconstructor.wavelet=sym8",
        "preset=paper, reconstructor.wavelet=db4",
    ]


def test_ablate_rejects_shared_option_that_no_varied_plugin_defines(cli_error):
    error = cli_error("ablate", "--vary", "reconstructor=adaptive,gate", "--set", "reconstructor.wavelet=db4")
    assert "Unknown option reconstructor.wavelet" in error


def test_study_parses_list_values():
    overrides = Study.from_layers(None, {}, ["views.clips=[13], [8, 18]"]).variant_overrides
    assert overrides == [{"views.clips": [13]}, {"views.clips": [8, 18]}]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        (["scorer"], "not of the form key=a,b"),
        (["scorer=eta,"], "not of the form key=a,b"),
        (["scorer=eta,best"], "Unknown scorer 'best'"),
        (["transform.hopp=1,2"], "Unknown option transform.hopp"),
        (["reconstructor=adaptive,dwt", "reconstructor.wavelt=sym8,db4"], "Unknown option reconstructor.wavelt"),
        (["seed=1,2"], "'seed' cannot be varied"),
        (["train.epoch=1,2"], "Unknown option epoch"),
        ([f"{key}={'1,' * 30}1" for key in ("passes", "mask.blur")], "961 variants"),
    ],
)
def test_ablate_rejects_invalid_study_before_creating_output(cli_error, vary, message):
    assert message in cli_error("ablate", *(f"--vary={assignment}" for assignment in vary), "--out", "out")
    assert not Path("out").exists()
