"""The bounded search: children first, then the rules at each node for as long as one lowers the cost."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ufosym.algebra.rules import RuleIndex
from ufosym.algebra.rules.rule import Rule, root_of
from ufosym.algebra.terms.kinds import ATOM, FITTED
from ufosym.algebra.terms.probes import brings_overflow
from ufosym.algebra.terms.store import Store, Term

# A unit of work is about one term or factor handled. Uphill rules stop at the first limit, and all rules at the second.
_UPHILL_WORK, _UPHILL_WORK_PER_NODE = 150_000, 50
_ALL_WORK, _ALL_WORK_PER_NODE = 250_000, 200
_WORK_PER_UPHILL_RULE = 40_000
_DEEPEST_SEARCH = 130
_LARGEST_RETRIED = 120


class Step(NamedTuple):
    """One rule applied at the top of a term, or else the outcomes of simplifying its children."""

    before: Term
    after: Term
    rule: Rule | None = None
    children: Sequence["Outcome"] = ()


class Outcome(NamedTuple):
    term: Term
    steps: Sequence[Step] = ()


class Engine:
    def __init__(self, store: Store, rules: RuleIndex, nodes: int) -> None:
        self.store, self.rules = store, rules
        self.uphill_limit = store.work + _UPHILL_WORK + _UPHILL_WORK_PER_NODE * nodes
        self.limit = store.work_limit = store.work + _ALL_WORK + _ALL_WORK_PER_NODE * nodes
        self.settled: dict[bool, dict[Term, Outcome]] = {False: {}, True: {}}
        self.exhausted: dict[bool, set[Term]] = {False: set(), True: set()}  # No rule gains at the top of these.
        self.depth = 0

    def best(self, term: Term, uphill: bool = True) -> Outcome:
        """The cheapest form found. What an uphill rule offers is simplified with `uphill` off, to bound the search."""
        if term.kind <= ATOM:
            return Outcome(term)
        settled = self.settled[uphill]
        known = self.settled[True].get(term) or settled.get(term)
        if known is not None:
            return known
        outcome = settled[term] = Outcome(term)  # A rule that leads back here finds this, and stops.
        if self.depth < _DEEPEST_SEARCH:
            self.depth += 1
            try:
                outcome = settled[term] = self._descend(term, uphill)
            finally:
                self.depth -= 1
            settled.setdefault(outcome.term, Outcome(outcome.term))
        return outcome

    def _descend(self, term: Term, uphill: bool) -> Outcome:
        outcome = self._with_best_children(term, uphill)
        if outcome.term is term or not _is_gain(term, outcome.term, or_tie=True):
            return self._apply_rules(Outcome(term), uphill)
        outcome = self._apply_rules(outcome, uphill)
        if uphill and not term.deep & FITTED and outcome.term.size > 4 and term.size <= _LARGEST_RETRIED:
            # Each child's best form can hide what they had in common, so the rules see the old children too.
            other = self._try_plain_rules(term, True) or self._try_uphill_rules(term)
            if other is not None and (other := self._apply_rules(other, True)).term.cost < outcome.term.cost - 1e-6:
                return other
        return outcome

    def _apply_rules(self, start: Outcome, uphill: bool) -> Outcome:
        current, steps = start.term, list(start.steps)
        while current.kind > ATOM and self.store.work < self.limit and current not in self.exhausted[uphill]:
            found = self._try_plain_rules(current, uphill) or (self._try_uphill_rules(current) if uphill else None)
            if found is None:
                self.exhausted[uphill].add(current)
                break
            current = found.term
            steps += found.steps
        return Outcome(current, steps)

    def _with_best_children(self, term: Term, uphill: bool) -> Outcome:
        """Rebuilding merges children into new ones, so this repeats a few times."""
        steps = []
        for _ in range(4):
            children = term.children
            outcomes = [self.best(child, uphill) for child in children]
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
        store.work_limit = min(outer_limit, store.work + _WORK_PER_UPHILL_RULE)
        try:
            for offer in rule.offers(term):
                if offer is not term and offer not in offers:
                    offers.append(offer)
        except (ArithmeticError, RecursionError):  # Too large, or undefined: the offers made so far still stand.
            pass
        finally:
            store.work_limit = outer_limit
        return offers

    def _rules_for(self, term: Term, uphill: bool) -> list[Rule]:
        surface = term.surface
        rules = self.rules.get((root_of(term), uphill), ())
        return [rule for rule in rules if (surface & rule.needs or not rule.needs) and not surface & rule.avoids]

    def _try_plain_rules(self, term: Term, uphill: bool) -> Outcome | None:
        found = None
        for rule in self._rules_for(term, False):
            if found is not None and not rule.is_identity:
                break
            for offer in self._offers(rule, term):
                result, steps = self._with_best_children(offer, uphill)
                if (found is None or result.cost < found.term.cost) and _is_gain(term, result):
                    found = Outcome(result, [Step(term, offer, rule), *steps])
        return found

    def _try_uphill_rules(self, term: Term) -> Outcome | None:
        """The best offer of them all."""
        found = None
        for rule in self._rules_for(term, True):
            if self.store.work > self.uphill_limit or (found is not None and found.term.size <= 2):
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
