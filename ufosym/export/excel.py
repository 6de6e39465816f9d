"""`to_excel`. A spreadsheet's error values spread as NaN does, so each operation is one of Excel's own functions."""

import datetime
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from ufosym.core.errors import LimitError, SettingError, UnsupportedError
from ufosym.core.routine import expressions
from ufosym.export.graph import Code, Graph, Step
from ufosym.export.slopes import without_calls
from ufosym.export.source.printing import ATOM, LIBM, OPERATORS, PRODUCT, Text, bracketed, joined
from ufosym.export.subject import read

LONGEST_FORMULA = 8192
_DEEPEST_CALL = 64
_MOST_NAMES = 126
_LONGEST_TEXT = 255
_CODE = re.compile(r"\b_code\d+")
_CELL = re.compile(r"(([\w.]+|'[^'\[\]|]+')!)?(\$?[A-Za-z]{1,3}\$?\d+|[A-Za-z_][\w.]*)")
_FUNCTIONS = {name: name.upper() for name in (*LIBM, "abs", "sign", "mod", "min", "max", "gamma", "power")}
_FUNCTIONS |= {"log": "LN", "floor": "INT", "loggamma": "GAMMALN", "select": "IF"}
_OPERATORS = OPERATORS | {"equal": ("=", OPERATORS["equal"][1])}


class _PlainGraph(Graph):
    """Excel has no log1p or expm1, and their stand-ins would make log(1 + x) hard to read."""

    def _is_one_plus(self, node: Any) -> bool:
        return False

    def _less_one(self, terms: Any) -> None:
        return None


def _number(value: float) -> Text:
    return repr(value).removesuffix(".0").upper() if math.isfinite(value) else "NA()", ATOM


def _text(step: Step, operands: Sequence[Text]) -> Text:
    name, _, number = step
    texts = [text for text, _ in operands]
    match name:
        case "constant":
            return _number(number)
        case "scale" if number == -1:
            return "-" + bracketed(operands[0], PRODUCT), PRODUCT
        case "scale":
            return _text(Step("multiply"), [_number(number), operands[0]])
        case "shift":
            return _text(Step("add"), [operands[0], _number(number)])
        case "add_scaled":
            return _text(Step("add"), [operands[1], _text(Step("scale", (), number), operands[:1])])
        case "multiply" if operands[0] == operands[1]:
            return f"POWER({texts[0]},2)", ATOM  # Not ^, which binds less tightly than a minus sign in Excel.
        case "both":
            return f"IF(IFERROR({texts[0]},1),IF({texts[1]},{texts[0]},0),0)", ATOM
        case "expm1":
            return f"TANH({bracketed(operands[0], ATOM)}/2)*(EXP({texts[0]})+1)", PRODUCT
        case "log1p":
            a = bracketed(operands[0], ATOM)
            return f"IF(ABS({a})<1E-10,{a}-{a}*{a}/2,LN(1+{a})*({a}/((1+{a})-1)))", ATOM
        case "hypot":
            return f"SQRT(SUMSQ({','.join(texts)}))", ATOM
        case "lookup":
            *entries, default = (_number(entry)[0] for entry in number)
            key = bracketed(operands[0], ATOM)
            return (
                f"IF(AND({key}>=0,{key}<{len(entries)},{key}=INT({key})),INDEX({{{','.join(entries)}}},{key}+1),{default})".replace(
                    "NA(),", "#N/A,"
                ).replace("NA()}", "#N/A}"),
                ATOM,
            )
        case "atan2":
            texts.reverse()
        case _ if name in _OPERATORS:
            return joined(_OPERATORS[name], operands, gap="")
    return f"{_FUNCTIONS[name]}({','.join(texts)})", ATOM


def _call_depth(formula: str) -> int:
    depths, deepest = [0], 0
    for token in re.findall(r"\w?\(|\)", formula):
        depths = depths[:-1] if token == ")" else [*depths, depths[-1] + (token != "(")]
        deepest = max(deepest, depths[-1])
    return deepest


def _formula(graph: Graph, output: int, cells: Sequence[str], share: bool) -> str | None:
    """With `share`, LET names what is repeated. None if the formula is past one of Excel's limits."""
    order = graph.needed([output])
    uses = Counter(operand for register in order for operand in set(graph.steps[register].operands))
    texts: dict[int, Text] = {}
    bindings: list[str] = []
    for register in order:
        step = graph.steps[register]
        if step.name == "variable":
            texts[register] = cells[int(step.number)], ATOM
            continue
        step = step._replace(number=graph.tables[step.number]) if step.name == "lookup" else step
        text, level = _text(step, [texts[operand] for operand in step.operands])
        if step.name in ("less", "less_equal", "equal") and register == output:
            text = f"IF({text},1,0)"
        if len(text) > LONGEST_FORMULA:
            return None
        if share and step.operands and (uses[register] > 1 or _call_depth(text) > _DEEPEST_CALL // 2):
            name = f"_t{len(bindings) + 1}"
            bindings.append(f"{name},{text},")
            text, level = name, ATOM
        texts[register] = text, level
    formula = f"=LET({''.join(bindings)}{texts[output][0]})" if bindings else f"={texts[output][0]}"
    fits = len(formula) <= LONGEST_FORMULA and len(bindings) <= _MOST_NAMES and _call_depth(formula) <= _DEEPEST_CALL
    return formula if fits else None


def _label(value: object) -> str:
    if isinstance(value, datetime.date):
        from openpyxl.utils.datetime import to_excel as serial_number

        return _label(serial_number(value))
    if isinstance(value, Real) and not isinstance(value, bool):
        return _number(float(value))[0]
    text = str(value).upper() if isinstance(value, bool) else str(value)
    if len(text) > _LONGEST_TEXT or not text.isprintable():
        raise UnsupportedError(f"An Excel formula cannot hold the label {value!r}.")
    return '"' + text.replace('"', '""') + '"'


def _code(cell: str, labels: Sequence[object]) -> str:
    """The place of a cell's value among the labels, or -1. MATCH would ignore case, and read * as a wildcard."""
    listed, places = ",".join(map(_label, labels)), ",".join(str(k + 1) for k in range(len(labels)))
    return f"(SUMPRODUCT(EXACT({cell},{{{listed}}})*{{{places}}})-1)"


def _with_codes(formula: str | None, codes: Mapping[str, str]) -> str | None:
    """With the text of each code in place of its name, or if that is too long, with the names defined by LET."""
    if formula is None or not (used := dict.fromkeys(name for name in _CODE.findall(formula) if name in codes)):
        return formula
    bindings = "".join(f"{name},{codes[name]}," for name in used)
    options = (_CODE.sub(lambda name: codes.get(name[0], name[0]), formula), f"=LET({bindings}{formula[1:]})")
    return next((option for option in options if len(option) <= LONGEST_FORMULA), None)


def _cells(names: Sequence[str], cells: Sequence[str] | Mapping[Any, str] | None) -> list[str]:
    if cells is None:
        from openpyxl.utils import get_column_letter

        return [f"{get_column_letter(place + 1)}2" for place in range(len(names))]
    if isinstance(cells, Mapping):
        by_name = {str(key): cell for key, cell in cells.items()}
        cells = [by_name[name] for name in names if name in by_name]
    if isinstance(cells, str) or len(cells) != len(names):
        raise SettingError(f"cells must give one cell for each of {list(names)}.")
    for cell in cells:
        if not isinstance(cell, str) or not _CELL.fullmatch(cell):
            raise SettingError(f"{cell!r} is neither a cell, such as B2 or Data!$B$2, nor a defined name.")
    return list(cells)


def to_excel(expr: Any, args: Any = None, *, cells: Sequence[str] | Mapping[Any, str] | None = None) -> str:
    """An Excel formula. The arguments are in A2, B2, ... unless `cells` lists or maps them.

    Several outputs are separated by tabs, so that they paste into neighbouring cells. The cell of a model's
    categorical column holds its label.

    >>> to_excel("exp(-x^2) + log(y)")
    '=EXP(-POWER(A2,2))+LN(B2)'
    """
    subject = read(expr, args)
    if subject.holds_imaginary_unit:
        raise UnsupportedError("A formula that holds I is not supported in Excel.")
    routine, formulas = subject.routine, []
    references = _cells([str(symbol) for symbol in routine.inputs], cells)
    codes = {}
    for place, symbol in enumerate(routine.inputs):
        if str(symbol) in subject.categories and any(tree.has(symbol) for tree in expressions(routine)):
            codes[f"_code{place}"] = _code(references[place], subject.categories[str(symbol)])
            references[place] = f"_code{place}"
    lowered = _PlainGraph(routine.inputs)
    graph, outputs = without_calls(Code(lowered, lowered.run(routine)))
    for output in outputs:
        formula = _formula(graph, output, references, False) or _formula(graph, output, references, True)
        if (formula := _with_codes(formula, codes)) is None:
            raise LimitError(
                f"The formula is too long for Excel, which allows {LONGEST_FORMULA} characters and {_MOST_NAMES} names."
            )
        formulas.append(formula)
    return "\t".join(formulas)
