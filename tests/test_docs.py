import re
import tomllib
from pathlib import Path

import gwtk
from gwtk.core.hookspecs import HOOKS
from gwtk.evaluation.ablation.study import Study
from gwtk.evaluation.ablation.variants import build_variants
from gwtk.pipeline.options import RunOptions
from gwtk.pipeline.setup import RunSetup
from gwtk.testing import check_plugin

ROOT_DIRECTORY = Path(__file__).parents[1]
DOCS_DIRECTORY = ROOT_DIRECTORY / "docs"


def read_page(filename):
    return (DOCS_DIRECTORY / filename).read_text("utf-8")


def extract_code_blocks(filename, language):
    return re.findall(rf"```{language}\n(.*?)```", read_page(filename), re.DOTALL)


def list_option_names():
    """Return the dotted name of each option of a run. The docs list the input options together, as ``inputs.*``."""
    values = RunOptions().model_dump() | {"inputs": {"*": None}}
    return [
        option_name
        for name, value in values.items()
        for option_name in ([f"{name}.{key}" for key in value] if isinstance(value, dict) else [name])
    ]


def find_undocumented_options(page_text):
    """Return the options whose whole name is missing from the first column of the table in the section "Options"."""
    section = page_text.partition("\n## Options\n")[2].partition("\n## ")[0]
    first_column = " ".join(re.findall(r"^\|([^|]*)", section, re.MULTILINE))
    return [name for name in list_option_names() if f"`{name}`" not in first_column]


def test_api_page_code_runs():
    namespace = {}
    exec("\n".join(extract_code_blocks("api.md", "python")), namespace)
    assert (namespace["result"].rows[0]["status"], namespace["s"].values.shape) == ("subtracted", (128, 1250))


def test_plugin_guide_plugins_meet_their_contracts_and_run(blips, tmp_path):
    blocks = [
        block for block in extract_code_blocks("plugins.md", "python") if block.startswith(("# mine.py", "class "))
    ]
    (tmp_path / "mine.py").write_text("\n".join(blocks))
    (tmp_path / "mine.toml").write_text(manifest := extract_code_blocks("plugins.md", "toml")[-1])
    plugin_names = {kind: next(iter(table)) for kind, table in tomllib.loads(manifest).items()}
    assert list(plugin_names) == list(HOOKS)
    for kind, name in plugin_names.items():
        check_plugin(kind, name, registry=tmp_path / "mine.toml")
    flags = {kind: plugin_names[kind] for kind in ("saliency", "scorer", "reconstructor")}
    flags |= {"registry": tmp_path / "mine.toml", "options": {"scorer.level": 0.3}}
    (row,) = gwtk.run(blips.strain, blips.injections[0].gps, **flags).rows
    assert (row["status"], row["saliency"], row["threshold"]) == ("subtracted", plugin_names["saliency"], 0.3)


def test_plugin_guide_quotes_example_package_verbatim():
    source = "".join(path.read_text() for path in (ROOT_DIRECTORY / "examples" / "gwtk-morse").rglob("*.py"))
    blocks = [block for block in extract_code_blocks("plugins.md", "python") if not block.startswith("# mine.py")]
    assert len(blocks) == 3
    for block in blocks:
        exec(block, {"__name__": "builtins"})
        assert block.partition("\n\n\n")[2] in source


def test_benchmark_studies_are_valid():
    paths = (ROOT_DIRECTORY / "benchmarks" / "studies").glob("*.toml")
    studies = [Study.from_layers(path, {}, None) for path in paths]
    assert len(studies) >= 3
    assert all(
        build_variants(study, is_audio=False, has_custom_classes=False, data_fingerprint="") for study in studies
    )


def test_relative_links_resolve_to_file_and_heading():
    for page in [*DOCS_DIRECTORY.glob("*.md"), ROOT_DIRECTORY / "README.md"]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target_path = page.parent / target if target else page
            assert target_path.exists(), (page.name, target)
            headings = re.findall(r"^#+ (.*)", target_path.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in anchors, page.name


def test_cli_page_example_config_is_valid():
    setup = RunSetup.from_layers(tomllib.loads(extract_code_blocks("cli.md", "toml")[0]))
    assert setup.plugins["transform"].options.hop == 16


def test_cli_page_lists_every_option():
    assert find_undocumented_options(read_page("cli.md")) == []


def test_option_check_detects_removal_of_any_option():
    # Some names are a prefix of another name, as views.clip is of views.clips.
    page_text = read_page("cli.md")
    for name in list_option_names():
        assert name in find_undocumented_options(page_text.replace(f"`{name}`", ""))
