"""Dataset files whose labels are the names of their directories."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gwtk.core import GwtkError
from gwtk.io.directories import walk_directory

UNLABELLED_DIRECTORY_NAMES = ("unlabelled", "unlabeled")


@dataclass(frozen=True)
class DatasetFile:
    path: Path
    relative_path: Path
    """Path relative to the parent of the input directory, so that it starts with that directory's name."""
    label: str | None


def find_dataset_files(
    paths: Sequence[str],
    include_file: Callable[[Path], bool],
    file_type: str,
    get_reserved_label: Callable[[Path], str | None] | None,
) -> list[DatasetFile]:
    """Return the files under `paths` that satisfy `include_file`, without duplicates.

    Files are unlabelled if `get_reserved_label` is None. If it returns a label for any relative path, its labels apply,
    at any depth. Otherwise each subdirectory of an input directory is a class. An input directory without
    subdirectories is itself a class if there are several `paths`.
    """
    dataset_files: dict[Path, DatasetFile] = {}
    path_by_class: dict[str, Path] = {}
    for root in map(Path, paths):
        if not root.exists():
            raise GwtkError(f"{root} does not exist.")
        descendants = list(walk_directory(root, include_file)) if root.is_dir() else [root]
        root_name = Path(os.path.abspath(root)).name  # noqa: PTH100 (the class is a symlink's name, not its target's)
        relative_paths = {path: Path(root_name) / path.relative_to(root) for path in descendants}
        relative_file_paths = {
            path: relative_path for path, relative_path in relative_paths.items() if not path.is_dir()
        }
        if get_reserved_label is None:
            labels = dict[Path, str | None]()
        elif any(map(get_reserved_label, [Path(root_name), *relative_paths.values()])):
            labels = _label_sibling_directories(
                {
                    path: get_reserved_label(relative_path)
                    for path, relative_path in {root: Path(root_name), **relative_paths}.items()
                },
                get_reserved_label,
            )
        elif any(len(relative_path.parts) > 2 for relative_path in relative_file_paths.values()):
            labels = {
                path: relative_path.parts[1]
                for path, relative_path in relative_paths.items()
                if len(relative_path.parts) > 2 or path.is_dir()
            }
        else:
            labels = dict.fromkeys([root, *relative_file_paths], root_name) if root.is_dir() and len(paths) > 1 else {}
        labels = {path: label for path, label in labels.items() if str(label).lower() not in UNLABELLED_DIRECTORY_NAMES}
        path_by_class = {label: path for path, label in reversed(labels.items()) if label} | path_by_class
        dataset_files |= {
            path.resolve(): DatasetFile(path, relative_path, labels.get(path))
            for path, relative_path in relative_file_paths.items()
        }
    if not dataset_files:
        raise GwtkError(f"{paths[0] if paths else 'The table'} contains no {file_type} files.")
    for label in sorted(path_by_class.keys() - {dataset_file.label for dataset_file in dataset_files.values()}):
        raise GwtkError(f"The class '{label}' is empty: {path_by_class[label]} contains no {file_type} files.")
    return list(dataset_files.values())


def _label_sibling_directories(
    labels: dict[Path, str | None], get_reserved_label: Callable[[Path], str | None]
) -> dict[Path, str | None]:
    """Treat each sibling of a directory with a reserved name, such as ``rattle`` next to ``normal``, as a class."""
    class_parents = {path.parent for path in labels if get_reserved_label(Path(path.name)) and path.parent in labels}
    for path in [path for path, label in labels.items() if label is None]:
        class_directory = next(
            (ancestor for ancestor in (path, *path.parents) if ancestor.parent in class_parents and ancestor.is_dir()),
            None,
        )
        labels[path] = class_directory.name if class_directory else None
    return labels
