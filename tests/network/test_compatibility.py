import shlex

import pytest

from gwtk.pipeline.setup import RunSetup


@pytest.mark.parametrize("flags", [{"transform": "cwt"}, {"transform.hop": 64}, {"transform.norm": "l1"}])
def test_bundled_model_accepts_equivalent_transform(flags):
    assert RunSetup.from_layers(flags).model.card.transform["name"] == "cwth"


@pytest.mark.parametrize(
    "arguments",
    [
        "--transform stft",
        "--transform qtransform",
        "--transform cwth --set transform.centre=3.0",
        "--transform cwth --set transform.hop=512",
        "--backbone timm:resnet18",
    ],
)
def test_incompatible_plugin_is_rejected_with_training_command(cli_error, arguments):
    assert arguments in cli_error("run", *arguments.split()).partition("gwtk train")[2]


def test_suggested_training_command_produces_compatible_model(cli, cli_error):
    message = cli_error("run", "--transform", "stft", "--backbone", "compact")
    command = shlex.split(message[message.index("gwtk train") : message.index(", and pass")])
    assert cli(*command[1:], "--samples", 60, "--epochs", 1, "--sample-rate", 512)[0] == 0
    assert RunSetup.from_layers({"transform": "stft", "model": "MODEL"}).plugins["backbone"].name == "compact"
