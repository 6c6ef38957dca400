"""MONAI's configs as plain data: reading, resolving and writing them."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml
from monai.bundle import ConfigParser

from monai_siamgap.errors import UserError

Config = dict[str, Any]


def read_config(path: Path) -> Config:
    """One YAML or JSON file, with its references as they stand."""
    try:
        return ConfigParser.load_config_file(path)
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{path} is not a valid config: {error}") from error


def write_config(path: Path, config: Config, purpose: str) -> None:
    """Write a YAML file under a comment."""
    text = yaml.safe_dump(json.loads(json.dumps(config)), sort_keys=False, width=120, allow_unicode=True)
    path.write_text(f"# {purpose}\n\n{text}", "utf-8")


def expose(parser: ConfigParser) -> ConfigParser:
    """Let a config hand its own parser to a component, as ``$parser``, and parse it again."""
    parser.globals["parser"] = parser
    parser.parse(reset=True)
    return parser


def standalone(parser: ConfigParser, name: str) -> Any:
    """A part of a config that needs no other: its references are filled in, and expressions that have any evaluated.

    Raises:
        UserError: if such an expression gives more than data.
    """
    value = parser.get(name)
    if isinstance(value, dict):
        return {key: standalone(parser, f"{name}::{key}") for key in value}
    if isinstance(value, list):
        return [standalone(parser, f"{name}::{index}") for index in range(len(value))]
    if isinstance(value, str) and value.startswith("@"):
        return standalone(parser, value[1:])
    if isinstance(value, str) and value.startswith("$") and re.search(r"@\w", value):
        try:
            return json.loads(json.dumps(parser.get_parsed_content(name)))
        except TypeError as error:
            raise UserError(f"{value} cannot be written into the trained bundle; give it by its _target_") from error
    return value


def with_references(config: Config, part: Any) -> Config:
    """The ids of a config that a part of it refers to, directly or through others, as they are written."""
    found: Config = {}
    waiting = [part]
    while waiting:
        for name in re.findall(r"[@%](\w+)", json.dumps(waiting.pop(), default=str)):
            if name in config and name not in found:
                found[name] = config[name]
                waiting.append(config[name])
    return found


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of nested data, with each string in it changed."""
    if isinstance(value, dict):
        return {key: map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def without_modules(value: Any) -> Any:
    """With the package's own classes by their names alone, so that what is stored outlives their moving."""
    return map_text(value, lambda text: re.sub(r"^monai_siamgap\.(\w+\.)*", "", text))


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in nested data, under a name such as ``augmentation.rotation``. A list of numbers is one value."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{name}.{key}".lstrip("."))
    else:
        yield name, json.loads(json.dumps(value, default=str))


def class_name(component: Any) -> str:
    """The last word of a component's ``_target_``; empty for anything else."""
    return str(component.get("_target_", "")).rpartition(".")[2] if isinstance(component, dict) else ""


def root_cause(error: BaseException) -> BaseException:
    """The error under MONAI's wrappers: the first that a user can mend, or else the deepest."""
    while not isinstance(error, UserError) and error.__cause__ is not None:
        error = error.__cause__
    return error
