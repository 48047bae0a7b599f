import pytest

import gwtk
from gwtk.core import GwtkError
from gwtk.core.hookspecs import HOOKS
from gwtk.core.registry import Registry, read_manifest

SCORER_SOURCE = """
from gwtk.core import Component, Descriptor, hookimpl

class Low(Component):
    def score(self, candidate):
        return -candidate.threshold

@hookimpl
def gwtk_mask_scorers():
    return [Descriptor("{name}", __name__ + ":Low", "The lowest threshold")]
"""


def test_load_class_succeeds_for_every_builtin_plugin():
    registry = Registry.discover_plugins()
    assert all(entry.load_class()().options is not None for entry in registry.entries)


def test_manifest_defines_default_for_every_plugin_kind():
    registry = Registry.discover_plugins()
    assert [registry.find_plugin(kind, read_manifest()["defaults"][kind])[0].kind for kind in HOOKS] == list(HOOKS)


def test_find_plugin_lists_available_names_for_unknown_name():
    with pytest.raises(GwtkError, match=r"Unknown transform 'fft'.*cwt, cwth"):
        Registry.discover_plugins().find_plugin("transform", "fft")


def test_discover_plugins_finds_installed_package_and_version(install):
    install("lowscorer", SCORER_SOURCE.format(name="low"))
    entry, _ = Registry.discover_plugins().find_plugin("scorer", "low")
    assert (entry.provider, entry.version, entry.load_class().__name__) == ("lowscorer", "1.2", "Low")


def test_find_plugin_requires_provider_prefix_for_ambiguous_name(install):
    install("thirdparty", SCORER_SOURCE.format(name="eta"))
    registry = Registry.discover_plugins()
    with pytest.raises(GwtkError, match="gwtk:eta, thirdparty:eta"):
        registry.find_plugin("scorer", "eta")
    assert registry.find_plugin("scorer", "thirdparty:eta")[0].provider == "thirdparty"


@pytest.mark.parametrize(
    ("name", "source", "reason"),
    [
        ("raises", "raise ImportError('no libfoo')", "no libfoo"),
        ("exits", "raise SystemExit(3)", "SystemExit"),
        ("misspelt", SCORER_SOURCE.replace("gwtk_mask_scorers", "gwtk_scorerz"), "gwtk_scorerz"),
        ("signature", SCORER_SOURCE.replace("scorers()", "scorers(extra)"), "extra"),
    ],
)
def test_discover_plugins_isolates_provider_errors(install, name, source, reason):
    install(name, source)
    registry = Registry.discover_plugins()
    assert reason in dict(registry.provider_errors)[name]
    assert registry.find_plugin("scorer", "eta")[0].provider == "gwtk"
    with pytest.raises(GwtkError, match=f"Unknown scorer 'low'.*{name} is broken"):
        registry.find_plugin("scorer", "low")


def test_run_reports_import_error_of_selected_plugin(install, cli_error):
    install("unimportable", SCORER_SOURCE.format(name="low").replace('__name__ + ":Low"', '"absent_module:Low"'))
    assert "'low' from unimportable cannot be loaded (ModuleNotFoundError" in cli_error("run", "--scorer", "low")


@pytest.fixture
def registry_file(tmp_path):
    (tmp_path / "mine.py").write_text(SCORER_SOURCE.format(name="low"))
    (tmp_path / "mine.toml").write_text('[scorer.low]\ntarget = "mine:Low"\n')
    return tmp_path / "mine.toml"


def test_registry_file_plugin_loads_in_worker_processes(blips, registry_file):
    times = [injection.gps for injection in blips.injections[::2]]
    rows = gwtk.run(blips.strain, times, scorer="low", registry=registry_file, preset="fast", workers=2).rows
    assert [(row["status"], row["threshold"]) for row in rows] == [("subtracted", 0.01)] * 2


def test_registry_file_loads_from_environment_but_not_from_config(cli, cli_error, registry_file, monkeypatch):
    registry_file.with_name("config.toml").write_text(f'registry = "{registry_file}"')
    assert "which runs code" in cli_error("run", "--config", "config.toml")
    assert "mine" not in cli("plugins")[1]
    monkeypatch.setenv("GWTK_REGISTRY", str(registry_file))
    assert "mine" in cli("plugins")[1]


@pytest.mark.parametrize("text", ["[scorer.low]", '[scorers.low]\ntarget = "a:B"', "[scorer", "scorer = 3"])
def test_invalid_registry_file_error_names_file(cli_error, registry_file, text):
    registry_file.write_text(text)
    assert "mine.toml cannot be used" in cli_error("plugins", "--registry", registry_file)


def test_run_accepts_class_or_instance_that_implements_protocol(blips):
    class NearestThresholdScorer:
        def __init__(self, level=0.2):
            self.level = level

        def score(self, candidate):
            return -abs(candidate.threshold - self.level)

    def select_threshold(scorer):
        return gwtk.run(blips.strain, blips.injections[0].gps, scorer=scorer, preset="fast").rows[0]["threshold"]

    assert (select_threshold(NearestThresholdScorer), select_threshold(NearestThresholdScorer(0.4))) == (0.2, 0.4)
    with pytest.raises(GwtkError, match="is not a valid scorer: it does not implement the method score"):
        select_threshold(object())
