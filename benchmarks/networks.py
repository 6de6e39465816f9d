"""The targets of ufosym.networks, in CPU seconds: python benchmarks/networks.py"""

import time

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ufosym import networks
from ufosym.core.errors import UfosymError

SOLVABLE = """
f(x+y) = f(x)+f(y) | 3*g(a)+3*g(b) = 3*g(b+a) | f(x+y+z) = f(x)+f(y)+f(z) | f(x-y) = f(x)-f(y) | f(x+y) = f(x)*f(y)
f(x+y) = 2*f(x)*f(y) | f(x+y+z) = f(x)*f(y)*f(z) | f(x-y) = f(x)/f(y) | f(x+y) = f(x)*f(y); f(1) = 3
f(x*y) = f(x)+f(y) | f(x/y) = f(x)-f(y); f(2) = 1 | f(x*y) = f(x)*f(y) | f(x+y) = g(x)+h(y)
2*f(x+y) = 3*g(x)-h(y)+1 | f(x+y) = g(x)*h(y) | f(x*y) = g(x)+h(y) | f(x*y*z) = g(x)*h(y)*k(z)
f((x+y)/2) = (f(x)+f(y))/2 | f(0.3*x+0.7*y) = 0.3*f(x)+0.7*f(y) | f(sqrt(x*y)) = (f(x)+f(y))/2
f(x+y)+f(x-y) = 2*f(x)*f(y) | g(u)*g(v)-g(u-v) = g(u+v) | f(x+y)+f(x-y) = 2*f(x)+2*f(y)
f(x+y)+f(x-y) = 2*f(x)*g(y) | F(x,z) = F(x,y)+F(y,z) | F(x,y)+F(y,z)+F(z,x) = 0 | F(x,z) = F(x,y)*F(y,z)
F(x,z) = G(x,y)+H(y,z) | F(F(x,y),z) = F(x,F(y,z)) | F(G(x,y),z) = K(x,N(y,z)) | 2*F(G(x,y),z) = K(x,N(y,z))+1
F(G(x,y),H(u,v)) = K(M(x,u),N(y,v)) | F(F(x,y),F(u,v)) = F(F(x,u),F(y,v)) | F(F(x,m),n) = F(x,m+n)
T(s+t,x) = T(s,T(t,x)) | g(f(x)) = g(x)+1 | g(f(x)) = s*g(x) | g(2*x) = g(x)+1 | g(x/(1+x)) = g(x)+1
g(log(1+exp(x))) = g(x)+1 | g(x^2) = 2*g(x) | g(3*x+2) = 9*g(x) | f(x+2) = f(x+1)+f(x) | f(x)*g(y) = h(x)*k(y)
f(x)*y+g(x)*y^2 = x*h(y)+sin(x)*k(y) | f(x)*g(y)+h(x)*k(y)+p(x)*q(y) = 0 | f(x+y) = f(x)+f(y)+2*x*y
f(x)+2*f(1-x) = x^2 | f(x)+2*f(1/x) = 3*x | f(x)+f(1/(1-x)) = x | f(x+1/x) = x^2+1/x^2
f(x+y) = f(x)+f(y)+f(x)*f(y) | f(x+y) = (f(x)+f(y))/(1-f(x)*f(y)) | f(x*y) = x*f(y)+y*f(x)
f(x+y) = f(x)*f(y)*exp(2*x*y) | f(sqrt(x^2+y^2)) = f(x)*f(y) | f((x+y)/(1+x*y)) = f(x)+f(y)
f(x+y) = f(x)*g(y)+g(x)*f(y) | f(x+y)*f(x-y) = f(x)^2-f(y)^2 | 1/f(x+y) = 1/f(x)+1/f(y)
"""
UNSOLVABLE = """
f(x+y) = f(x)+f(y)+x | f(x+y) = f(x)+f(y)+sin(x*y) | f(x)+f(1-x) = x | f(x)+g(y) = x*y | f(x) = f(x)+1 | f(x) = x+y
f(x^2) = x | f(x)^2 = -1 | f(f(x)) = exp(x) | f(x+y) = f(x)+f(y); f(1) = 1; f(2) = 3 | f(x+y) = f(x)*f(y); f(1) = -3
F(x,z) = F(x,y)+F(y,z)+x*y*z
"""


def report(what, figure, target):
    print(f"{what:<58} {figure:<36} target {target}", flush=True)


def attempts(text):
    """For each equation, whether it was solved and how long that took."""
    for equation in text.strip().replace("\n", "|").split("|"):
        start = time.process_time()
        try:
            solved = bool(networks.solve(equation).branches)
        except UfosymError:
            solved = False
        yield solved, time.process_time() - start


def equations():
    solved, seconds = zip(*attempts(SOLVABLE))
    report("equations solved and checked", f"{sum(solved)} of {len(solved)}", "40 or more")
    report("seconds an equation", f"median {np.median(seconds):.2f}, worst {max(seconds):.2f}", "under 1")
    wrong = [solved for solved, _ in attempts(UNSOLVABLE)]
    report("false solutions", f"{sum(wrong)} of {len(wrong)}", "0")


def forty_points():
    found = []
    for rng in map(np.random.default_rng, range(200)):
        X = rng.uniform(size=(40, 2))
        y = np.sqrt(np.maximum(X[:, 0] + X[:, 1] ** 2 + rng.uniform(-0.005, 0.005, 40), 0))
        found.append(str(networks.FunctionalNetworkRegressor().fit(X, y).terms_) == "[y**2, x0, x1**2]")
    report("true terms from 40 points", f"{sum(found[:20])} of 20; {sum(found)} of 200", "18 of 20")


def iterates():
    x, between = np.linspace(0, 1, 20)[:, None], np.linspace(0, 1, 500)[:, None]
    for family in ("auto", "polynomial"):
        model = networks.IterateRegressor(family=family).fit(x, np.log(1 + np.exp(x[:, 0])))
        errors = [model.predict(between, n) - np.log(n + np.exp(between[:, 0])) for n in (0.5, 1, 2, 5, 10)]
        report(f"iterates of log(1 + exp(x)) to n = 10, family {family}", f"{np.abs(errors).max():.1e}", "1e-4")


def breast_cancer():
    X, y = load_breast_cancer(return_X_y=True)
    peer = make_pipeline(StandardScaler(), LogisticRegression())
    for seed in range(3):
        folds = StratifiedKFold(5, shuffle=True, random_state=seed)
        ours = cross_validate(networks.FunctionalNetworkClassifier(), X, y, cv=folds, return_estimator=True)
        terms, theirs = max(len(m.terms_) for m in ours["estimator"]), cross_validate(peer, X, y, cv=folds)
        what = f"breast cancer, split {seed} (logistic on all 30: {theirs['test_score'].mean():.3f})"
        report(what, f"{ours['test_score'].mean():.3f} with up to {terms} terms", "0.96 with 15")


def stepwise():
    X = np.random.default_rng(0).uniform(-1, 1, (10_000, 50))
    y = X[:, :10].sum(axis=1) + (X[:, 10:20] ** 3).sum(axis=1) + np.random.default_rng(1).normal(0, 0.1, len(X))
    for selection in ("forward-backward", "backward-forward"):
        start = time.process_time()
        model = networks.FunctionalNetworkRegressor(degree=4, selection=selection).fit(X, y)
        figure = f"{time.process_time() - start:.2f} s, {len(model.terms_) - 1} terms of 20"
        report(f"whole fit, 200 terms by 10,000 rows, {selection}", figure, "under 1 s")


if __name__ == "__main__":
    for measure in (equations, forty_points, iterates, breast_cancer, stepwise):
        measure()
