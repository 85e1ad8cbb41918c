"""Reads the text that Python prints for a dict, a list, a dataclass or a pydantic model. Nothing in it is run."""

import ast
import re

from eval_assets.model import Json

_OPENING = re.compile(r"\[*(?:\{'|[\w.<>]+\(\w+=)|(?P<bare_fields>\w+=)")
_PIECE = re.compile(
    r"""(?P<quoted>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)|"""
    r"<[\w.]+: (?P<enum_value>[^<>]*)>|(?P<object><[^<>]*>)|(?<!,) (?=\w+=)"
)
"""A quoted text, or what is not Python's syntax: `<Status.OK: 1>`, `<locals>` or a space between fields."""


def printed_value(text: str) -> Json:
    """The value that was printed, with each object as a mapping of its fields. None for any other text."""
    if not (opening := _OPENING.match(text)):
        return None
    source = _PIECE.sub(_as_syntax, text)
    try:
        return _value(ast.parse(f"model({source})" if opening["bare_fields"] else source, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _as_syntax(piece: re.Match[str]) -> str:
    return piece["quoted"] or piece["enum_value"] or ("object" if piece["object"] else ", ")


def _value(node: ast.expr) -> Json:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(operand=inner) | ast.Call(args=[inner], keywords=[]):  # such as `np.float64(0.5)`
            is_negative = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
            return -found if isinstance(found := _value(inner), int | float) and is_negative else found
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_value, items))
        case ast.Dict(keys=keys, values=values):
            return {str(_value(key)): _value(each) for key, each in zip(keys, values, strict=True) if key}
        case ast.Call(args=[], keywords=[_, *_] as fields):
            return {str(field.arg): _value(field.value) for field in fields}
        case ast.Name(id=word) if word not in ("object", "nan", "inf"):
            raise ValueError("Python quotes its texts, so this is something else, such as a log's `level=error`")
    return ast.unparse(node)
