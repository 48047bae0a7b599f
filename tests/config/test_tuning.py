"""The tuning parameters are immutable, and serializable for a run's record."""

from dataclasses import FrozenInstanceError, asdict, fields, is_dataclass

import numpy as np
import pytest

from gwtk.config import tuning


def test_every_tuning_class_has_one_frozen_instance():
    instances = [value for value in vars(tuning).values() if is_dataclass(value) and not isinstance(value, type)]
    classes = {value for value in vars(tuning).values() if is_dataclass(value) and isinstance(value, type)}
    assert classes <= {type(instance) for instance in instances}
    assert len({type(instance) for instance in instances}) == len(instances)
    for instance in instances:
        assert np.isfinite(np.hstack(list(asdict(instance).values()))).all()
        with pytest.raises(FrozenInstanceError):
            setattr(instance, fields(instance)[0].name, 0)
