"""Reads config files, and the files that they name."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ash3demu.bundled import CONFIGS
from ash3demu.config.config import Config, validate_config
from ash3demu.config.sections import Slurm
from ash3demu.config.sites import locate_sites
from ash3demu.errors import InputError
from ash3demu.formats.files import open_text
from ash3demu.formats.lent import named_table, table_file
from ash3demu.formats.yaml_tree import YamlValue, read_yaml

MAX_TEMPLATE_BYTES = 1_000_000

ConfigSource = Config | Mapping[str, Any] | str | Path
Edit = Callable[[dict[str, Any]], None]  # changes the keys that were read, before they are checked


def load_config(source: ConfigSource, edit: Edit | None = None) -> Config:
    """Read a config file or a bundled config by its name, or check a dict of the same keys."""
    if isinstance(source, Config):
        if not edit:
            return source
        edit(tree := source.model_dump())
        return source if tree == source.model_dump() else validate_config(tree, "The config")
    if isinstance(source, Mapping):
        from ash3demu.config.objects import as_if_read

        return _completed({"name": "study", **as_if_read(source)}, Path("config"), edit)
    path = Path(source)
    bundled = {file.stem: file for file in sorted(CONFIGS.glob("*.yaml"))}
    if not path.is_file() and str(source) in bundled:
        path = bundled[str(source)]
    if not path.exists():
        raise InputError(f"There is no config {source}. The bundled ones: {', '.join(bundled)}.")
    return _completed(_without_nulls(read_yaml(path)), path, edit)


def load_study_config(source: ConfigSource) -> Config:
    """The same, for a study, which runs on a grid."""

    def edit(tree: dict[str, Any]) -> None:
        if str(tree.setdefault("simulator", "ash3d")).lower() == "particles":
            raise InputError(
                "A study runs on Ash3d's grid, so it needs a cell size in `grid`, and `simulator: "
                "ash3d` or `builtin`. For particles, give the config to `simulate` or `hazard`."
            )

    return load_config(source, edit)


def _without_nulls(tree: YamlValue) -> YamlValue:
    """A script that writes a config says `null` for a key that it leaves out."""
    if not isinstance(tree, dict):
        return tree
    return {key: _without_nulls(value) for key, value in tree.items() if value != "null"}


def _completed(tree: Any, path: Path, edit: Edit | None) -> Config:
    """With the files that it names, which are found from the path's folder."""
    if isinstance(tree, dict):
        tree.setdefault("name", path.stem)
        if isinstance(template := tree.get("template"), str):
            with open_text(path.parent / template, MAX_TEMPLATE_BYTES) as file:
                tree["template"] = file.read(MAX_TEMPLATE_BYTES)
        read_named_files(tree, path)
        if edit:
            edit(tree)
        if "own_setup" in tree:
            from ash3demu.config.own import complete_from_template

            complete_from_template(tree, str(path))
        locate_sites(tree, path)
    return validate_config(tree, str(path))


def load_cluster(config: Config, path: Path) -> Slurm | None:
    """The `cluster` section of any YAML file, to use in place of the config's."""
    tree = read_yaml(path)
    if not isinstance(tree, dict) or "cluster" not in tree:
        raise InputError(f"{path} has no `cluster` section.")
    return validate_config({**config.model_dump(), "cluster": tree["cluster"]}, str(path)).cluster


def read_named_files(tree: dict[str, Any], path: Path) -> None:
    """Replace the names of a config's tables by their contents, and locate its weather."""
    if (table := named_table(tree.get("grains"), path)) is not None:
        from ash3demu.formats.grains import read_grains

        with table_file(table, "grains") as file:
            tree["grains"] = read_grains(file, file.name).rows.tolist()
    if (table := named_table(tree.get("pulses"), path)) is not None:
        from ash3demu.formats.pulses import read_pulses

        with table_file(table, "pulses") as file:
            tree["pulses"] = read_pulses(file)
    for key in ("weather", "winds"):
        if tree.get(key) and isinstance(tree[key], str | list):
            tree[key] = {"files": tree[key]}
    for section in (tree.get("winds"), tree.get("weather"), tree.get("own_setup")):
        if isinstance(section, dict) and isinstance(section.get("folder", ""), str):
            section["folder"] = str((path.parent / section.get("folder", "")).resolve())
            _shorten_patterns(section)


def _shorten_patterns(winds: dict[str, Any]) -> None:
    """Move what absolute patterns share into `folder`, or profiles would be named after it."""
    files = winds.get("files")
    patterns = files if isinstance(files, list) else [files]
    if not all(isinstance(pattern, str) for pattern in patterns):
        return  # the config's own check says what is wrong
    if any(Path(str(pattern)).is_absolute() for pattern in patterns):
        whole = [Path(winds["folder"], str(pattern)) for pattern in patterns]
        shared = Path(os.path.commonpath([path.parent for path in whole]))
        folder = next(above for above in (shared, *shared.parents) if above.is_dir())
        winds["folder"] = str(folder)
        winds["files"] = [str(path.relative_to(folder)) for path in whole]
