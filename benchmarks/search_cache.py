"""Keeps the slow steps of `search.py` on disk, so that an interrupted run resumes."""

import pickle
from functools import wraps
from pathlib import Path

import joblib

CACHE_DIRECTORY = Path("gwtk-out/search-benchmark")


def cache_on_disk(function):
    """Cache by the function's name and arguments. Delete `CACHE_DIRECTORY` after a change to gwtk or to the search."""

    @wraps(function)
    def call_cached(*args):
        path = CACHE_DIRECTORY / f"{function.__name__}-{joblib.hash(args)}.pickle"
        if not path.exists():
            CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".partial").write_bytes(pickle.dumps(function(*args)))
            path.with_suffix(".partial").replace(path)
        return pickle.loads(path.read_bytes())

    return call_cached
