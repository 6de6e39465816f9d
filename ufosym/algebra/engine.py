"""The bounded search: children first, then the rules at each node for as long as one lowers the cost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ufosym.algebra.probes import brings_overflow
from ufosym.algebra.rule import Rule, root_of
from ufosym.algebra.store import Store
from ufosym.algebra.terms import ATOM, FITTED, Term

# A unit of work is about one term or factor handled. Bold rules stop at the first limit, and all rules at the second.
_BOLD_WORK, _BOLD_WORK_PER_NODE = 150_000, 50
_ALL_WORK, _ALL_WORK_PER_NODE = 250_000, 200
_WORK_PER_BOLD_RULE = 40_000
_DEEPEST_SEARCH = 130
_LARGEST_RETRIED = 120

RuleIndex = dict[tuple[Any, bool], list[Rule]]


class Step(NamedTuple):
    """One rule applied at the top of a term, or else the outcomes of simplifying its children."""

    before: Term
    after: Term
    rule: Rule | None = None
    children: Sequence["Outcome"] = ()


class Outcome(NamedTuple):
    term: Term
    steps: Sequence[Step] = ()


def index_rules(rules: Sequence[Rule]) -> RuleIndex:
    index = defaultdict(list)
    for rule in rules:
        for root in rule.roots:
            index[root, rule.bold].append(rule)
    return dict(index)


class Engine:
    def __init__(self, store: Store, rules: RuleIndex, nodes: int) -> None:
        self.store, self.rules = store, rules
        self.bold_limit = store.work + _BOLD_WORK + _BOLD_WORK_PER_NODE * nodes
        self.limit = store.work_limit = store.work + _ALL_WORK + _ALL_WORK_PER_NODE * nodes
        self.settled: dict[bool, dict[Term, Outcome]] = {False: {}, True: {}}
        self.exhausted: dict[bool, set[Term]] = {False: set(), True: set()}  # No rule gains at the top of these.
        self.depth = 0

    def best(self, term: Term, bold: bool = True) -> Outcome:
        """The cheapest form found. Offers of bold rules are tidied with `bold` off, which keeps the search shallow."""
        if term.kind <= ATOM:
            return Outcome(term)
        settled = self.settled[bold]
        known = self.settled[True].get(term) or settled.get(term)
        if known is not None:
            return known
        outcome = settled[term] = Outcome(term)  # A rule that leads back here finds this, and stops.
        if self.depth < _DEEPEST_SEARCH:
            self.depth += 1
            try:
                outcome = settled[term] = self._descend(term, bold)
            finally:
                self.depth -= 1
            settled.setdefault(outcome.term, Outcome(outcome.term))
        return outcome

    def _descend(self, term: Term, bold: bool) -> Outcome:
        outcome = self._with_best_children(term, bold)
        if outcome.term is term or not _is_gain(term, outcome.term, or_tie=True):
            return self._apply_rules(Outcome(term), bold)
        outcome = self._apply_rules(outcome, bold)
        if bold and not term.deep & FITTED and outcome.term.size > 4 and term.size <= _LARGEST_RETRIED:
            # Each child's best form can hide what they had in common, so the rules see the old children too.
            other = self._try_plain_rules(term, True) or self._try_bold_rules(term)
            if other is not None and (other := self._apply_rules(other, True)).term.cost < outcome.term.cost - 1e-6:
                return other
        return outcome

    def _apply_rules(self, start: Outcome, bold: bool) -> Outcome:
        current, steps = start.term, list(start.steps)
        while current.kind > ATOM and self.store.work < self.limit and current not in self.exhausted[bold]:
            found = self._try_plain_rules(current, bold) or (self._try_bold_rules(current) if bold else None)
            if found is None:
                self.exhausted[bold].add(current)
                break
            current = found.term
            steps += found.steps
        return Outcome(current, steps)

    def _with_best_children(self, term: Term, bold: bool) -> Outcome:
        """Rebuilding merges children into new ones, so this repeats a few times."""
        steps = []
        for _ in range(4):
            children = term.children
            outcomes = [self.best(child, bold) for child in children]
            if tuple([outcome.term for outcome in outcomes]) == children:
                break
            try:
                rebuilt = self.store.rebuild(term, tuple([outcome.term for outcome in outcomes]))
            except ArithmeticError:
                break
            steps.append(Step(term, rebuilt, None, outcomes))
            term = rebuilt
        return Outcome(term, steps)

    def _offers(self, rule: Rule, term: Term) -> list[Term]:
        store, offers = self.store, []
        outer_limit = store.work_limit
        store.work_limit = min(outer_limit, store.work + _WORK_PER_BOLD_RULE)
        try:
            for offer in rule.offers(term):
                if offer is not term and offer not in offers:
                    offers.append(offer)
        except (ArithmeticError, RecursionError):  # Too large, or undefined: the offers made so far still stand.
            pass
        finally:
            store.work_limit = outer_limit
        return offers

    def _rules_for(self, term: Term, bold: bool) -> list[Rule]:
        surface = term.surface
        rules = self.rules.get((root_of(term), bold), ())
        return [rule for rule in rules if (surface & rule.needs or not rule.needs) and not surface & rule.avoids]

    def _try_plain_rules(self, term: Term, bold: bool) -> Outcome | None:
        found = None
        for rule in self._rules_for(term, False):
            if found is not None and not rule.is_identity:
                break
            for offer in self._offers(rule, term):
                result, steps = self._with_best_children(offer, bold)
                if (found is None or result.cost < found.term.cost) and _is_gain(term, result):
                    found = Outcome(result, [Step(term, offer, rule), *steps])
        return found

    def _try_bold_rules(self, term: Term) -> Outcome | None:
        """The best offer of them all."""
        found = None
        for rule in self._rules_for(term, True):
            if self.store.work > self.bold_limit or (found is not None and found.term.size <= 2):
                break
            for offer in self._offers(rule, term):
                if offer.size > 4 * term.size + 40:
                    continue
                result, steps = self.best(offer, False)
                if (found is None or result.cost < found.term.cost) and _is_gain(term, result):
                    found = Outcome(result, [Step(term, offer, rule), *steps])
        if found is None:
            return None
        result, steps = self._with_best_children(found.term, True)
        return Outcome(result, [*found.steps, *steps]) if _is_gain(found.term, result) else found


def _is_gain(before: Term, after: Term, or_tie: bool = False) -> bool:
    margin = 1e-6 if or_tie else -1e-6
    return after.cost < before.cost + margin and after.size <= before.size and not brings_overflow(before, after)


def explain(outcome: Outcome) -> Iterator[tuple[str, Term]]:
    """Each rule that was used, with the whole term as it stood afterwards."""
    for step in outcome.steps:
        if step.rule is not None:
            yield step.rule.name, step.after
            continue
        children = list(step.before.children)
        for index, child in enumerate(step.children):
            for name, children[index] in explain(child):
                yield name, step.before.store.rebuild(step.before, tuple(children))
