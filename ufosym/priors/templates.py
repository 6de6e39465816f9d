"""Templates: the user fixes the outer form, and its unknown functions are holes."""

from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp
from sympy.core.function import AppliedUndef

from ufosym.core.errors import SettingError
from ufosym.core.trees import split_index


def slots_of(call: sp.Basic) -> list[sp.Symbol]:
    """The symbols that stand for a hole's arguments."""
    return [sp.Symbol(f"{call.name} argument {k}") for k in range(len(call.args))]


@dataclass(frozen=True)
class Template:
    """A form with `parameters`, whose undefined functions are holes. Each hole's formula must pass `hole_test`."""

    form: sp.Expr
    parameters: tuple[sp.Symbol, ...]
    hole_test: Callable[[sp.Expr], bool] | None = None

    def __post_init__(self) -> None:
        for call in self.calls:
            if strays := [part for part in call.args if part in self.parameters and not split_index(part.name)[1]]:
                raise SettingError(f"The template's hole {call.name} takes {strays[0]}, which is not a column.")
            if any(other.name == call.name and len(other.args) != len(call.args) for other in self.calls):
                raise SettingError(f"The template's hole {call.name} must take the same number of arguments each time.")

    @property
    def calls(self) -> list[sp.Basic]:
        return sorted(self.form.atoms(AppliedUndef), key=lambda call: (len(call.args), str(call)))

    def match(self, expr: sp.Expr, node: sp.Expr) -> dict[str | sp.Symbol, sp.Expr]:
        """Holes and parameters that would make `node` into `expr`, as far as they can be read off. Only a proposal."""
        if isinstance(node, AppliedUndef):
            filled = expr.xreplace(dict(zip(node.args, slots_of(node))))
            return {node.name: filled} if filled.free_symbols <= set(slots_of(node)) else {}
        if node in self.parameters:
            return {node: expr} if expr.is_number and expr.is_real else {}
        if node.is_Add or node.is_Mul:
            return self._match_parts(expr, node)
        if node.is_Pow and node.exp.is_Number:
            return self.match(sp.Mul(*(factor ** (1 / node.exp) for factor in sp.Mul.make_args(expr))), node.base)
        if isinstance(node, sp.exp):
            return self.match(sp.expand_log(sp.log(expr), force=True), node.args[0])
        pairs = zip(expr.args, node.args) if expr.func == node.func else ()
        return {key: value for pair in pairs for key, value in self.match(*pair).items()}

    def _match_parts(self, expr: sp.Expr, node: sp.Expr) -> dict[str | sp.Symbol, sp.Expr]:
        """Hand each term or factor to the part of the template with the fewest columns that can hold it."""
        known, rest = node.as_independent(AppliedUndef, *self.parameters, as_Add=node.is_Add)
        expr = expr - known if node.is_Add else sp.factor_terms(expr) / known
        parts = sorted(node.func.make_args(rest), key=lambda part: len(part.free_symbols - set(self.parameters)))
        shares: dict[sp.Expr, list[sp.Expr]] = {part: [] for part in parts}
        pieces = list(node.func.make_args(expr))
        for piece in pieces:
            home = next((part for part in parts if piece.free_symbols <= part.free_symbols), None)
            split = (
                sp.expand_mul(piece, deep=False)
                if node.is_Add
                else sp.expand_power_base(sp.expand_power_exp(piece), force=True)
            )
            if home is not None:
                shares[home].append(piece)
            elif split.func == node.func and piece not in split.args:
                pieces.extend(split.args)
            else:
                return {}
        return {key: value for part in parts for key, value in self.match(node.func(*shares[part]), part).items()}
