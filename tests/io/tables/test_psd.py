import numpy as np
import pytest

from gwtk.core import GwtkError
from gwtk.io.tables.psd import read_psd_table


@pytest.mark.parametrize(
    "text",
    [
        "10 2e-22\n20 0\n30 4e-23\n",
        "2024 reference curve\nHz,ASD,source\n10,2e-22,model\n20,1.0,model\n30,4e-23,model\n",
        "Hz;ASD;phase\r\n\r\n10;2,0e-22;-1\r\n20;inf;2\r\n30;4,0e-23;1\r\n",
    ],
)
def test_read_psd_table_marks_excluded_bins_and_ignores_other_columns(tmp_path, text):
    (path := tmp_path / "asd.txt").write_text(text)
    frequencies, columns = read_psd_table(str(path))
    np.testing.assert_array_equal([frequencies, *columns], [[10, 20, 30], [2e-22, np.nan, 4e-23]])


def test_read_psd_table_rejects_row_with_missing_cell(tmp_path):
    (path := tmp_path / "asd.txt").write_text("10,1e-22,2e-22\n20,,3e-22\n")
    with pytest.raises(GwtkError, match="line 2 does not have 3 cells"):
        read_psd_table(str(path))
