"""Reads YAML as nested dicts and lists of strings.

Scalars stay text until their meaning is known. YAML's own guesses would make 045 thirty-seven,
1e-4 a word, and a site called No a boolean.
"""

from pathlib import Path

import yaml

from ash3demu.errors import InputError
from ash3demu.formats.files import open_text

MAX_BYTES = 250_000
MAX_DEPTH = 16
MAX_VALUES = 10_000

YamlValue = str | list["YamlValue"] | dict[str, "YamlValue"]


def read_yaml(path: Path) -> YamlValue:
    """Read a YAML file of limited size and depth, with every scalar as text."""
    with open_text(path, MAX_BYTES) as file:
        text = file.read(MAX_BYTES)
    try:
        _check_size(text, path)
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: this is not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from error
    if root is None:
        raise InputError(f"{path} is empty.")
    values = 0

    def convert(node: yaml.Node, depth: int) -> YamlValue:
        nonlocal values
        values += 1
        _check_limits(depth, values, path)  # again, because aliases multiply
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, depth + 1) for item in node.value]
        if not isinstance(node, yaml.MappingNode):
            return str(node.value)
        mapping: dict[str, YamlValue] = {}
        for key, value in node.value:
            where = f"{path}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{where}: a key must be a name.")
            if key.value in mapping:
                raise InputError(f"{where}: the key '{key.value}' is repeated.")
            mapping[key.value] = convert(value, depth + 1)
        return mapping

    return convert(root, 0)


def _check_size(text: str, path: Path) -> None:
    depth = 0
    for values, event in enumerate(yaml.parse(text, Loader=yaml.BaseLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        _check_limits(depth, values, path)


def _check_limits(depth: int, values: int, path: Path) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels.")
    if values > MAX_VALUES:
        raise InputError(f"{path} holds more than the limit of {MAX_VALUES:,} values.")
