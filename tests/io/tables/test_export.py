from gwtk.io.tables.export import write_csv


def test_write_csv_escapes_formula_strings_but_not_negative_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", ["a", "b"], [{"a": "=1+1", "b": -2.5}])
    assert (tmp_path / "t.csv").read_text().split() == ["a,b", "'=1+1,-2.5"]
