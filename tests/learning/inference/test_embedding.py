import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import gwtk
from gwtk.io.tables.labels import read_labels


@pytest.fixture(scope="module")
def embedding(tmp_path_factory):
    """The embedding of 16 glitches, of which 10 are labelled, the path of its tags.csv, and the true labels."""
    directory = tmp_path_factory.mktemp("embedding")
    simulation = gwtk.simulate(directory, classes=["Blip", "Whistle"], count=16, snr=(25, 40), spacing=10)
    true_labels = [injection.label for injection in simulation.injections]
    gps_times, table_path = [injection.gps for injection in simulation.injections], directory / "labels.csv"
    pd.DataFrame({"gps": gps_times, "label": true_labels[:10] + [""] * 6}).to_csv(table_path)
    result = gwtk.embed(directory / "strain.hdf5", triggers=table_path, model="fast", out=directory / "map")
    return result, directory / "map" / "tags.csv", true_labels


def test_embed_propagates_labels_to_unlabelled_triggers(embedding):
    _, tags_path, true_labels = embedding
    rows = read_labels(str(tags_path))
    label_pairs = [(row.label, expected) for row, expected in zip(rows, true_labels, strict=True) if row.label]
    assert len(label_pairs) >= 14
    assert all(label == expected for label, expected in label_pairs)


@pytest.mark.parametrize(("kind", "expected_kind"), [("extracted", "original"), ("cleaned", "noise")])
def test_embed_positions_subtraction_output_nearest_to_expected_kind(embedding, kind, expected_kind):
    points = embedding[0].points
    references = points[points.kind.isin(["original", "noise"])]
    nearest_indices = cdist(points[points.kind == kind][["x", "y"]], references[["x", "y"]]).argmin(axis=1)
    assert (references.kind.iloc[nearest_indices] == expected_kind).mean() >= 0.9


def test_train_accepts_embed_tags_as_labels(embedding, tmp_path):
    _, tags_path, _ = embedding
    model = gwtk.train(triggers=tags_path, backbone="compact", epochs=1, out=tmp_path / "m")
    assert sum(model.card.training["examples"].values()) == sum(bool(row.label) for row in read_labels(str(tags_path)))
