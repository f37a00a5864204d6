"""A user's file counts by what its code does."""

import pytest

from oodcast.harness.code import load_user_object, user_version

PLAIN = """
from torch import nn

class Net(nn.Module):
    def __init__(self, width=3):
        super().__init__()
        self.scale = 2
"""


def version(folder, text):
    folder.mkdir()
    (folder / "net.py").write_text(text)
    return user_version(f"{folder}/net.py:Net")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("from torch", '"""My nets."""\n# A comment.\nfrom torch'),
        ("    def __init__", '    """A net."""\n\n    scale: int\n\n    def __init__'),
        ("width=3)", "width: int = 3) -> None"),
        ("self.scale =", "self.scale: float ="),
        (
            "from torch",
            "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import os\nfrom torch",
        ),
        (
            "nn\n\nclass Net(nn.Module):\n    def __init__(self, width=3",
            "Tensor, nn\n\nclass Net(nn.Module):\n    def __init__(self, width: Tensor = 3",
        ),
        ("\n", "\r\n"),
    ],
)
def test_prose_and_type_hints_do_not_count(tmp_path, old, new):
    assert old in PLAIN
    assert version(tmp_path / "a", PLAIN) == version(tmp_path / "b", PLAIN.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"), [("= 2", "= 2.0"), ("= 2", "= '2'"), ("=3", "=0"), ("from torch", "import os\nfrom torch")]
)
def test_code_counts(tmp_path, old, new):
    assert version(tmp_path / "a", PLAIN) != version(tmp_path / "b", PLAIN.replace(old, new))


def test_the_fields_of_a_dataclass_count(tmp_path):
    text = "from dataclasses import dataclass\n@dataclass\nclass Net:\n    {}: int\n    {}: int\n"
    assert version(tmp_path / "a", text.format("a", "b")) != version(tmp_path / "b", text.format("b", "a"))


def test_two_folders_may_each_have_a_helper_of_one_name(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "twin_helper.py").write_text(f"NAME = {name!r}")
        (tmp_path / name / "net.py").write_text("from twin_helper import NAME")
    assert [load_user_object(f"{tmp_path / name}/net.py:NAME") for name in "ab"] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("if not TYPE_CHECKING:\n    Net = {}", "1", "2"),
        ("@dataclass\nclass Net:\n    a: {} = 1", "int", "ClassVar[int]"),
        ("@Net.register\ndef _(x: {}): return 1", "int", "str"),
        ("match Net:\n    case {}: y = 1", "None", "False"),
        ("from {} import make\nNet = globals()['make']", "a", "b"),
    ],
)
def test_what_only_looks_like_a_hint_counts(tmp_path, text, first, second):
    assert version(tmp_path / "a", text.format(first)) != version(tmp_path / "b", text.format(second))


def test_a_hint_on_a_class_attribute_and_an_unused_name_do_not_count(tmp_path):
    hinted = "from torch import Tensor\ntype Name = str\nclass Net(Score):\n    name: Name = 'a'"
    assert version(tmp_path / "a", "class Net(Score):\n    name = 'a'") == version(tmp_path / "b", hinted)
