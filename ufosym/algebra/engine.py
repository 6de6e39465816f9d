"""The bounded search: children first, then the rules at each node for as long as one lowers the cost."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sympy.core.function import UndefinedFunction

from ufosym.algebra.normal.folding import collected_by_derivatives, folded_normal_form, has_derivatives, may_reduce
from ufosym.algebra.rules import RuleIndex
from ufosym.algebra.rules.rule import Rule
from ufosym.algebra.rules.sums import collect_by_derivatives
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.kinds import ATOM, FITTED, PRODUCT
from ufosym.algebra.terms.numbers import OutOfWork
from ufosym.algebra.terms.probes import brings_overflow
from ufosym.algebra.terms.store import Store
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import surface_calls

# A unit of work is about one term or factor handled. Uphill rules stop at the first limit, and all rules at the second.
_UPHILL_WORK, _UPHILL_WORK_PER_NODE = 150_000, 50
_ALL_WORK, _ALL_WORK_PER_NODE = 250_000, 200
_WORK_PER_UPHILL_RULE = 40_000
_NORMAL_FORM_WORK, _NORMAL_FORM_WORK_PER_NODE = 1_000_000, 100  # A budget of its own, for large terms.
_DEEPEST_SEARCH = 130
_LARGEST_RETRIED = 120
_SMALLEST_REDUCED_FIRST = 40  # Nodes. A larger term goes to the normal form before the rules see its parts.
_SMALLEST_SETTLED = 120  # Nodes, at an effort of 1.
_CLEAR_GAIN = 0.7  # If the normal form costs less than this share of the term, the rules need not try the term's parts.
_IN_A_SIMPLE_ANGLE = kinds.SYMBOL | kinds.ASSUMED | kinds.FLOAT | kinds.FITTED | kinds.OTHER
_NORMAL_FORM = Rule("reduce to normal form", lambda term: [folded_normal_form(term)], (), uphill=True)


class Step(NamedTuple):
    """One rule applied at the top of a term, or else the outcomes of simplifying its children."""

    before: Term
    after: Term
    rule: Rule | None = None
    children: Sequence["Outcome"] = ()


class Outcome(NamedTuple):
    term: Term
    steps: Sequence[Step] = ()


class Memory:
    """What is known of the terms of one store, with uphill rules off and on."""

    def __init__(self) -> None:
        self.settled: dict[bool, dict[Term, Outcome]] = {False: {}, True: {}}
        self.exhausted: dict[bool, set[Term]] = {False: set(), True: set()}  # No rule gains at the top of these.
        self.normal_forms: dict[Term, Term | None] = {}  # None where it was too large.


class Engine:
    """Its budgets are for a term of `nodes` nodes. `report` gets the share of them that is spent."""

    def __init__(
        self,
        store: Store,
        rules: RuleIndex,
        nodes: int,
        memory: Memory | None = None,
        report: Callable[[float], None] | None = None,
    ) -> None:
        self.store, self.rules, self.report, self.start = store, rules, report, store.work
        self.uphill_limit = store.work + store.effort * (_UPHILL_WORK + _UPHILL_WORK_PER_NODE * nodes)
        self.limit = store.work_limit = store.work + store.effort * (_ALL_WORK + _ALL_WORK_PER_NODE * nodes)
        self.normal_form_work = store.effort * (_NORMAL_FORM_WORK + _NORMAL_FORM_WORK_PER_NODE * nodes)
        memory = memory or Memory()
        self.settled, self.exhausted, self.normal_forms = memory.settled, memory.exhausted, memory.normal_forms
        self.depth, self.ran_out = 0, False

    def shortened(self, term: Term) -> Outcome:
        """Like `best`, but a clear gain by the normal form comes back at once, for a later pass to finish."""
        reduced = self._reduced(term)
        if reduced is None or reduced.term.cost >= _CLEAR_GAIN * term.cost:
            return self.best(term)
        if term.size > _LARGEST_RETRIED or reduced.term.size < _SMALLEST_REDUCED_FIRST / 4:
            return reduced
        return min(reduced, self.best(term, False), key=lambda outcome: outcome.term.cost)

    def is_settled(self, term: Term) -> bool:
        """Whether every rule was tried in vain on the term and on each of its parts."""
        return term.kind <= ATOM or (term in self.exhausted[True] and all(map(self.is_settled, term.children)))

    def _reduced(self, term: Term) -> Outcome | None:
        """The normal form of a large term, if that is a gain."""
        if term.size < _SMALLEST_REDUCED_FIRST or term.kind > PRODUCT or not may_reduce(term):
            return None
        if term not in self.normal_forms:
            self.normal_forms[term] = self._on_its_own_budget(folded_normal_form, term)
        form = self.normal_forms[term]
        if form is None:
            return None
        found = Outcome(form, [Step(term, form, _NORMAL_FORM)])
        if form.size >= _SMALLEST_SETTLED and has_derivatives(term):  # The uphill rules do this for a smaller one.
            collected = self._on_its_own_budget(collected_by_derivatives, term) or form
            result, steps = self.best(collected, False)
            if result.cost < form.cost:
                found = Outcome(result, [Step(term, collected, collect_by_derivatives), *steps])
        return found if _is_gain(term, found.term) else None

    def _on_its_own_budget(self, normalise: Callable[[Term], Term], term: Term) -> Term | None:
        """Each try may spend half of what is left for normal forms, and the rules lose none of their own budget."""
        store = self.store
        before, store.work_limit = store.work, store.work + self.normal_form_work / 2
        try:
            return normalise(term)
        except (ArithmeticError, RecursionError) as error:
            self.ran_out |= isinstance(error, OutOfWork)
            return None
        finally:
            self.normal_form_work -= (spent := store.work - before)
            self.start += spent
            self.uphill_limit += spent
            self.limit = store.work_limit = self.limit + spent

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
        reduced = self._reduced(term) if uphill else None
        uphill = uphill and not self._is_settled_by_normal_form(term)
        if reduced is None:
            return self._from_the_leaves(term, uphill)
        result, steps = self.best(reduced.term, False)
        outcomes = [Outcome(result, [*reduced.steps, *steps])]
        outcomes += [] if result.cost < _CLEAR_GAIN * term.cost else [self._from_the_leaves(term, uphill)]
        return min(outcomes, key=lambda outcome: outcome.term.cost)

    def _is_settled_by_normal_form(self, term: Term) -> bool:
        """Whether uphill rules would only repeat, for each of a large term's parts, what its normal form has tried."""
        form = self.normal_forms.get(term)
        if form is None or term.size < _SMALLEST_SETTLED * self.store.effort or form.cost > term.cost / _CLEAR_GAIN:
            return False
        return not term.surface & kinds.ROOT and all(map(_is_simple_kernel, surface_calls(term)))

    def _from_the_leaves(self, term: Term, uphill: bool) -> Outcome:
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
        self.ran_out |= self.store.work >= self.limit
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
        outer_limit = store.work_limit  # As `Store.allowance` does, which is too slow for the innermost loop.
        store.work_limit = min(outer_limit, store.work + store.effort * _WORK_PER_UPHILL_RULE)
        try:
            for offer in rule.offers(term):
                if offer is not term and offer not in offers:
                    offers.append(offer)
        except (ArithmeticError, RecursionError) as error:  # Too large, or undefined: the earlier offers still stand.
            self.ran_out |= isinstance(error, OutOfWork)
        finally:
            store.work_limit = outer_limit
        return offers

    def _try_plain_rules(self, term: Term, uphill: bool) -> Outcome | None:
        found = None
        for rule in self.rules.rules_for(term, False):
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
        if self.report is not None:
            self.report((self.store.work - self.start) / (self.uphill_limit - self.start))
        for rule in self.rules.rules_for(term, True):
            self.ran_out |= self.store.work > self.uphill_limit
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


def _is_simple_kernel(call: Term) -> bool:
    """Whether the normal form knows all that the rules know of the call."""
    is_known = call.surface & kinds.TRIG or isinstance(call.head, UndefinedFunction)
    return bool(is_known) and not any(u.repeats or u.deep & ~_IN_A_SIMPLE_ANGLE for u in call.args)


def _is_gain(before: Term, after: Term, or_tie: bool = False) -> bool:
    margin = 1e-6 if or_tie else -1e-6
    is_no_larger = after.size <= before.size or after.store.measure is not None
    return after.cost < before.cost + margin and is_no_larger and not brings_overflow(before, after)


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
