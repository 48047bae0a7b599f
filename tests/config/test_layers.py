import json

import pytest

from gwtk.config import layers
from gwtk.core import GwtkError
from gwtk.pipeline.setup import RunSetup


def test_resolve_gives_later_layers_precedence(tmp_path):
    path = tmp_path / "options.toml"
    path.write_text("[views]\nclip = 9\nclips = [4, 5]\n")
    views = RunSetup.from_layers({"views.clip": "7"}, preset="paper", config=path).options.views
    assert (views.clip, views.clips, views.label) == (7, (4, 5), "best")


def test_merge_layers_discards_options_only_when_plugin_changes():
    base_layer = {"transform": {"name": "cwth", "hop": 8}}
    assert layers.merge_layers([base_layer, {"transform": "cwt"}]) == {"transform": {"name": "cwt"}}
    assert layers.merge_layers([base_layer, {"transform": "cwth"}]) == base_layer


def test_options_record_round_trips_as_config(tmp_path):
    record = RunSetup.from_layers({"transform.hop": "64", "mask.blur": 2, "inputs.gps": [1.5]}).to_record()
    (tmp_path / "run.json").write_text(json.dumps(record))
    assert RunSetup.from_layers({}, config=tmp_path / "run.json").to_record() == record


def test_paper_preset_sets_every_method_option():
    preset = layers.merge_layers(layers.build_user_layers("run", "paper", None, {}))
    resolved = RunSetup.from_layers({}, preset="paper").to_record()["options"]
    for section in ("transform", "saliency", "scorer", "reconstructor", "views", "box", "mask"):
        assert preset[section] == resolved[section]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"transform.hopp": 1}, r"Unknown option transform.hopp of 'cwth'.*hop, norm"),
        ({"mask.blurr": 1}, r"Unknown option mask.blurr.*blur, decay"),
        ({"transfrom.hop": 1}, r"Unknown option transfrom.*transform"),
        ({"transform.hop": 0}, "transform.hop of 'cwth' cannot be 0"),
        ({"views.clip": "nan"}, "views.clip cannot be"),
        ({"reconstructor": "dwt", "reconstructor.wavelet": "x"}, "choose one of .*db4"),
        ({"model": "missing_model"}, "missing_model is not a model directory"),
    ],
)
def test_resolve_error_names_invalid_option(flags, message):
    with pytest.raises(GwtkError, match=message):
        RunSetup.from_layers(flags)


def test_read_config_rejects_oversized_file(tmp_path):
    with (tmp_path / "big.toml").open("wb") as file:
        file.truncate(layers.MAX_CONFIG_BYTES + 1)
    with pytest.raises(GwtkError, match="limit of 16 MB"):
        layers.read_config(tmp_path / "big.toml")
