"""The DCASE challenge metrics of an audio model: the AUC and the partial AUC of each machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

from gwtk.config.network_options import NORMAL_LABEL
from gwtk.io import dcase
from gwtk.learning.examples import Example
from gwtk.learning.inference.predictor import Prediction, compute_abnormal_log_odds

_PARTIAL_AUC_MAX_FPR = 0.1
_AUC_COLUMNS = ("auc", "pauc", "auc_source", "auc_target")


def compute_machine_metrics(
    examples: Sequence[Example], true_labels: Sequence[str], predictions: Sequence[Prediction], classes: Sequence[str]
) -> pd.DataFrame:
    """Return one row per machine, followed by the arithmetic and harmonic means of the AUC columns.

    Every class other than ``normal`` is treated as abnormal.
    """
    log_probabilities = np.array([prediction.log_probabilities for prediction in predictions])
    clips = pd.DataFrame([_get_machine_and_domain(example) for example in examples]).assign(
        abnormal=np.array(true_labels) != NORMAL_LABEL,
        # Log odds avoid ties between clips whose probabilities round to 1.
        score=compute_abnormal_log_odds(log_probabilities, classes),
    )
    table = pd.DataFrame(
        [{"machine": name} | _compute_metrics_row(machine_clips) for name, machine_clips in clips.groupby("machine")]
    )
    auc_table = table.filter(_AUC_COLUMNS).astype(float).dropna(axis=1, how="all")
    mean_rows = [
        {"machine": "mean", **auc_table.mean()},
        {"machine": "harmonic mean", **{name: stats.hmean(auc_table[name].dropna()) for name in auc_table}},
    ]
    if not auc_table.empty:
        table = pd.concat([table, pd.DataFrame(mean_rows)], ignore_index=True)
    return table.astype({"normal": "Int64", "abnormal": "Int64"}).round(5)


def _get_machine_and_domain(example: Example) -> dict[str, str | None]:
    """Return a clip's machine and domain. In DCASE 2021, each domain directory is evaluated as a separate machine."""
    path = Path(example.id_columns["source"])
    if path.parent.name.lower() in ("source_test", "target_test"):
        return {"machine": f"{example.machine_id}/{path.parent.name}", "domain": None}
    clip_name = dcase.parse_clip_name(path.stem)
    return {"machine": example.machine_id, "domain": clip_name.domain if clip_name else None}


def _compute_metrics_row(clips: pd.DataFrame) -> dict[str, Any]:
    normal_clips = clips[~clips["abnormal"]]
    row = {
        "normal": len(normal_clips),
        "abnormal": len(clips) - len(normal_clips),
        "false_alarms": (normal_clips["score"] > 0).mean(),
        "auc": _compute_roc_auc(clips),
        "pauc": _compute_roc_auc(clips, _PARTIAL_AUC_MAX_FPR),
    }
    # A domain's AUC compares its normal clips with the abnormal clips of both domains.
    for domain in sorted(clips["domain"].dropna().unique()):
        row[f"auc_{domain}"] = _compute_roc_auc(clips[clips["abnormal"] | (clips["domain"] == domain)])
    return row


def _compute_roc_auc(clips: pd.DataFrame, max_fpr: float | None = None) -> float:
    if clips["abnormal"].nunique() < 2:
        return np.nan
    return float(roc_auc_score(clips["abnormal"], clips["score"], max_fpr=max_fpr))
