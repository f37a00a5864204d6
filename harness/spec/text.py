"""Reading YAML so that names stay as they were typed. It would make `no` False, `010` 8 and `2024_01` 202401."""

import re
from typing import Any

NAMES = re.compile(
    r"(?<![^.])(data\.(root|source|targets|corrupt|holdout|classes)|model\.checkpoint(_entry)?|store\.cache|development"
    r"|cluster\.(partition|account|qos|comment|constraint|exclude|name))$"
)
"""The keys whose values are text, also where they are swept or set in a variant."""


def read_yaml(content: str | bytes, key: str = "") -> Any:
    """`key` is the dotted key of which `content` is the value."""
    import yaml  # These are slow to import, and jobs do without them.
    from omegaconf import OmegaConf

    if (tree := yaml.compose(content, yaml.SafeLoader)) is None:
        return None
    _quote_names(tree, key)
    holder = yaml.MappingNode("tag:yaml.org,2002:map", [(yaml.ScalarNode("tag:yaml.org,2002:str", "value"), tree)])
    return OmegaConf.to_container(OmegaConf.create(yaml.serialize(holder)))["value"]  # type: ignore[index, call-overload]


def _quote_names(node: Any, place: str) -> None:
    """In a list of classes or targets, `null` is a name too."""
    if node.id == "mapping":
        for name, value in node.value:
            if place.endswith("search.variants"):
                _quote(name)
            _quote_names(value, f"{place}.{name.value}")
    elif node.id == "sequence":
        for each in node.value:
            if each.id == "scalar" and place.endswith(("data.targets", "data.classes")):
                _quote(each)
            _quote_names(each, place)
    elif NAMES.search(place) and not node.tag.endswith(":null"):
        _quote(node)


def _quote(node: Any) -> None:
    node.tag, node.style = "tag:yaml.org,2002:str", '"'
