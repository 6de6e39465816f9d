import datetime
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from sklearn.svm import SVR

from ufosym import Constraints, FormulaRegressor, Pool, Routine, load, save
from ufosym.core.errors import SettingError, UnsupportedError
from ufosym.storage import ModelFileError, files, tags
from ufosym.storage.decoding import Decoder
from ufosym.storage.encoding import Encoder

x, h = sp.symbols("x h")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture(scope="module")
def model():
    return FormulaRegressor("a*x + b").fit([[1.0], [2.0], [4.0]], [2.1, 3.9, 8.2])


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 3, -0.0, 5e-324, float("inf"), float("nan"), "é\n", np.float32(0.1), np.int64(3), np.bool_(True)],
        {x: (1, 2), ("a", 1): {3}, "type": frozenset({4}), 5: range(1, 9, 2)},
        [np.array([[1.5, np.nan]]), np.array(["a", "bc"]), np.array([x, None]), np.zeros((0, 3), np.int32)],
        [Path("a/b"), pd.Timestamp("2024-01-02 03:04"), datetime.date(2024, 1, 2), pd.Interval(0, 1.5)],
        Routine((x,), ((h, sp.tanh(x)),), (h**2,)),
        Pool(["sin", {"softplus": "log(1 + exp(u))"}], b=range(3), w=(-1, 1)),
        pd.DataFrame({"p": [0.5, np.nan], "expr": [x, h]}, index=["a", "b"]),
        pd.Series([1, 2], ["a", "b"], name="n"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_state_comes_back_with_its_types(value, path):
    save(value, path)
    assert repr(load(path)) == repr(value)
    json.loads(path.read_text(), parse_constant=pytest.fail)  # Strict JSON has no NaN.


def test_a_random_state_goes_on_where_it_was(path):
    save(generator := np.random.RandomState(5), path)
    assert load(path).normal() == generator.normal()


def test_an_unfitted_model_keeps_its_settings(path):
    save(unfitted := FormulaRegressor("a*x", bounds={"a": (0, None)}), path)
    assert load(path).get_params() == unfitted.get_params()


def test_a_refused_or_failed_save_leaves_the_old_file(model, path, monkeypatch):
    save(model, path)
    before = path.read_bytes()
    with pytest.raises(UnsupportedError, match=r"FormulaRegressor\.loss: .* no code"):
        save(FormulaRegressor("a*x", loss=lambda residual: 0), path)
    with pytest.raises(SettingError, match="the model and then the path"):
        save(path, model)

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(x, path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_reformatted_file_still_loads(model, path):
    save(model, path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True), newline="\r\n")
    assert load(path).expr_ == model.expr_


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: text.replace('["Mul", ', '["Add", ', 1), "damaged: it has changed"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "newer format 3"),
        (lambda text: "[1, 2]", "not a ufosym model"),
    ],
)
def test_a_bad_file_gets_a_clear_error(model, path, change, message):
    save(model, path)
    path.write_text(change(path.read_text()))
    with pytest.raises(ModelFileError, match=message):
        load(path)


def instance(name, **state):
    return {"type": "object", "class": name, "state": state}


def test_every_tag_names_a_class_of_its_own():
    assert [tags.tag_of(tags.class_of(tag)) for tag in tags.TAGS] == list(tags.TAGS)


def test_what_a_file_lacks_takes_its_default():
    decode = Decoder([], files.VERSION).decode
    assert decode(instance("FormulaRegressor", formula="a*x")).get_params() == FormulaRegressor("a*x").get_params()
    assert decode(instance("Constraints", positive=True)) == Constraints(positive=True)
    assert decode(instance("Memory")).formulas == []


NINE = ["Rational", 9, 1]


@pytest.mark.parametrize(
    ("content", "nodes", "message"),
    [
        (instance("this.Zen"), [], "cannot hold a this.Zen"),
        (instance("ufosym.numerics.lowering:Program"), [], "cannot hold"),
        (instance("Program"), [], "cannot hold"),
        (instance("UFORegressor", predict=1), [], "in place of predict"),
        (instance("Routine", inputs=[], outputs=[], colour=1), [], "differs .* in assignments, colour"),
        ({"type": "array", "dtype": "V1000000000", "items": [], "shape": [0], "order": "C"}, [], "has the type"),
        ({"type": "array", "dtype": "float64", "items": [1], "shape": [10**12], "order": "C"}, [], "reshape"),
        ({"type": "range", "items": [0, 10**15, 1]}, [], "range"),
        (None, [NINE, ["Pow", 0, 0], ["Pow", 0, 1], ["Pow", 0, 2]], "too large"),
        (None, [["Rational", 10**9, 1], ["factorial", 0]], "too large"),
    ],
)
def test_a_file_with_a_right_checksum_is_still_only_data(path, content, nodes, message):
    body = {"model": content, "nodes": nodes}
    path.write_text(json.dumps({"format": files.FORMAT, "version": 2, "sha256": files._digest(body), **body}))
    with pytest.raises(ModelFileError, match=message):
        load(path)
    assert "this" not in sys.modules


@pytest.mark.parametrize("part", ["support_", "support_vectors_", "_dual_coef_", "_intercept_", "_n_support"])
def test_an_svr_whose_arrays_disagree_is_refused(path, part):
    svr = SVR().fit([[0, 1], [1, 0], [2, 2]], [0, 1, 2])
    save(svr, path)
    assert load(path).predict([[1, 1]]) == svr.predict([[1, 1]])
    setattr(svr, part, getattr(svr, part)[..., :-1])
    body = {"model": Encoder().encode(svr), "nodes": []}
    path.write_text(json.dumps({"format": files.FORMAT, "version": 2, "sha256": files._digest(body), **body}))
    with pytest.raises(ModelFileError, match="SVR's .* shape"):
        load(path)
