"""Classes, constraints and settings as the command line spells them, read without running any code."""

import ast
import inspect
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import welmax as wm
from welmax.errors import InputError, unknown

if TYPE_CHECKING:
    from welmax.contract.constraint import Constraint
    from welmax.contract.policy_class import PolicyClass
    from welmax.policy.eligibility import Eligible

T = TypeVar("T")

WORDS = {"true": True, "false": False, "none": None}


def parse_class(text: str) -> "PolicyClass":
    """`tree(depth=2)`, or a bare name for a class with its defaults."""
    from welmax.plugins.registry import registry

    name, arguments = _split(text, example="tree(depth=2)")
    kinds = registry()
    spelling = next((offer.name for offer in kinds.classes if offer.name == name.lower()), name)
    return _build(kinds.policy_class(spelling).item, name, arguments)


def parse_constraint(text: str) -> "Constraint | Eligible":
    """`budget(share=0.3)`, `parity(sex, tolerance=0.05)` or `eligible(adult)`."""
    kinds: dict[str, Callable[..., Constraint | Eligible]] = {
        "budget": wm.Budget,
        "parity": wm.Parity,
        "eligible": wm.Eligible,
    }
    return _parse(text, "constraint", kinds, example="budget(share=0.3)")


def _parse(text: str, what: str, kinds: Mapping[str, Callable[..., T]], example: str) -> T:
    name, arguments = _split(text, example)
    if name.lower() not in kinds:
        raise unknown(what, name, kinds)
    return _build(kinds[name.lower()], name, arguments)


def _split(text: str, example: str) -> tuple[str, str]:
    match = re.fullmatch(r"\s*([\w.-]+)\s*(?:\((.*)\))?\s*", text, re.DOTALL)
    if not match:
        raise InputError(f'Cannot read {text!r}. Write a name and its settings, such as "{example}".')
    return match[1], match[2] or ""


def _build(kind: Callable[..., T], name: str, arguments: str) -> T:
    try:
        call = ast.parse(f"f({arguments})", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError
        positional = [_literal(node) for node in call.args]
        named = {str(keyword.arg): _literal(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, TypeError):
        raise InputError(
            f"Cannot read the settings of {name}({arguments}). Write setting=value, where a value is "
            "a number, a name, a [list] or a {dict}, and put quotes round a name with spaces or signs."
        ) from None
    signature = inspect.signature(kind)
    try:
        signature.bind(*positional, **named)
    except TypeError as error:
        for setting in named:
            if signature.parameters and setting not in signature.parameters:
                raise unknown(f"{name} setting", setting, signature.parameters) from None
        raise InputError(f"Cannot use {name}({arguments}): {error}.") from None
    return kind(*positional, **named)


def _literal(node: ast.expr) -> Any:
    return ast.literal_eval(_QuoteNames().visit(node))


class _QuoteNames(ast.NodeTransformer):
    """A bare word stands for its text, which saves a layer of quotes in the shell."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(WORDS.get(node.id, node.id))
