"""What Python code does, apart from its prose, its type hints and the version of Python that parsed it."""

import ast
import re
from typing import Any

TYPING_MODULES = {"typing", "typing_extensions", "collections.abc"}
RECORDS = r"NamedTuple|TypedDict|BaseModel|Struct"
IGNORED_FIELDS = {"annotation", "returns", "type_params", "type_comment", "kind", "ctx"}


class _Prose(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_TypeAlias(self, node: ast.TypeAlias) -> None:
        return None

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        return node.orelse if re.fullmatch(r"(\w+\.)?TYPE_CHECKING", ast.unparse(node.test)) else node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return ast.Assign([node.target], node.value) if node.value else None

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        # In a dataclass or a named tuple, a hint declares a field, unless it is a ClassVar.
        is_record = node.decorator_list or any(re.search(RECORDS, ast.unparse(base)) for base in node.bases)
        for each in node.body:
            if is_record and isinstance(each, ast.AnnAssign):
                special = re.findall(r"ClassVar|InitVar|KW_ONLY", ast.unparse(each.annotation))
                node.decorator_list.append(ast.Constant(f"{ast.unparse(each.target)} {special}"))
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        # `singledispatch` chooses a function by the hint of its first argument.
        if any(ast.unparse(each).endswith(".register") for each in node.decorator_list):
            node.decorator_list += [each.annotation for each in node.args.args if each.annotation]
        return self.generic_visit(node)


def without_prose(tree: ast.Module) -> ast.Module:
    """Remove docstrings, `pass`, the hints of variables, and blocks under `if TYPE_CHECKING`."""
    _Prose().visit(tree)
    return tree


def behaviour(trees: list[ast.Module], entry: str) -> list[Any]:
    """The modules as plain lists. `entry` is the name that is taken from them."""
    hints = (getattr(node, key, None) for tree in trees for node in ast.walk(tree) for key in ("annotation", "returns"))
    in_hints = {word for hint in hints if hint for word in re.findall(r"\w+", ast.unparse(hint))}
    trees = [without_prose(tree) for tree in trees]
    # A helper's names can be reached as attributes of its module.
    used = {entry} | _used([_plain(tree, set()) for tree in trees], ("id", "attr") if len(trees) > 1 else ("id",))
    # `import module` may be there for its side effects. A name that is taken from a module and never used is not.
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.ImportFrom):
            in_hints |= {_bound(each) for each in node.names} - {"*"}
            used |= {each.name for each in node.names if each.asname in used}
        elif isinstance(node, ast.Import):
            in_hints |= {_bound(each) for each in node.names if each.name in TYPING_MODULES}
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            used.add(node.value)  # `getattr` and `globals` take names as text.
    return [_plain(tree, in_hints - used) for tree in trees]


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _used(plain: Any, keys: tuple[str, ...]) -> set[str]:
    """Every name that the code has in one of these fields."""
    if isinstance(plain, dict):
        return {plain[key] for key in keys if key in plain} | _used(list(plain.values()), keys)
    return set[str]().union(*(_used(each, keys) for each in plain)) if isinstance(plain, list) else set()


def _plain(node: Any, only_in_hints: set[str]) -> Any:
    """Empty fields are left out, so that one which a later Python adds changes nothing."""
    if isinstance(node, ast.Constant | ast.MatchSingleton):
        return {"constant": repr(node.value)}
    if isinstance(node, list):
        parts = (_plain(each, only_in_hints) for each in node)
        return [part for part in parts if part != {}]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.alias) and _bound(node) in only_in_hints:
        return {}
    fields = {key: _plain(value, only_in_hints) for key, value in ast.iter_fields(node) if key not in IGNORED_FIELDS}
    if isinstance(node, ast.Import | ast.ImportFrom) and not fields["names"]:
        return {}
    return {"node": type(node).__name__} | {key: value for key, value in fields.items() if value}
