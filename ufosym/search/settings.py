"""The search's tuned numbers. Work is in estimated nanoseconds of one core, costs are in nats, and an error is the
share of the weighted variance that a formula leaves unexplained.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ufosym.mold.library import Prices
from ufosym.mold.pool import Pool

# The budget.
WORK_PER_EFFORT = 1e10
CHECKPOINT_WORK = 4e9
FIRST_QUOTA, LARGEST_QUOTA = 1.5e7, 1.5e8  # An island's work in a round: short at first, so that an easy law ends soon.
QUOTA_GROWTH = 1 / 8  # A round adds this share of the work so far.
QUOTA_FOR_FORKS = 2e7  # Forked workers pay once rounds are this long. New interpreters wait for the quick phase to end.
QUICK_WORK = 7e8  # Most laws are found within this much. After it, islands search more broadly.
# At the default effort, after the quick phase. One seed must give one answer on any machine, so this cannot follow the
# cores. Sixteen leave each island too little work for a hard law.
BROAD_ISLANDS = 8
ISLAND_PATIENCE = 1.2e9  # An island that gains nothing for this long gives way to a new one.
PROVED_LEADERS = 3  # While one of so many is proved to keep to the constraints, other formulas are only screened.
UNCONSTRAINED_SHARE = 0.4  # Of the budget. Until then constraints are tested only on a formula that would be returned.
LAW_UNCONSTRAINED_SHARE = 0.8  # The same where the fits are close and still gaining, so that a law may be near.

# The rows and columns.
SAMPLE_ROWS = 2048
MISSED_ROWS, MOST_ENLARGEMENTS = 64, 4  # Badly missed rows that join the sample at a time, and how often they may.
MISSED_RANK, MISSED_FACTOR = 16, 4.0  # A bad miss is this many times the 16th largest in the sample.
FOCUS = 10  # Columns that one island combines freely. The others come in one at a time.
FAR_FROM_ZERO = 10.0  # A column whose middle is this many ranges from zero is also offered from an origin of its own.
SPARE_SETTINGS = 3  # A formula leaves at least so many settings, or a third of them, to judge it by.

# When data count as noisy.
ROUGH_ERROR = 0.003  # An error that stays above this is taken for noise without waiting for a flat front.
LAWLESS_ERROR = 0.25  # Above this, a large table is taken to have trends and no law.
# A survey is a table whose inputs were observed and not set, so that they go together. It has many small effects.
SURVEY_COLUMNS, SURVEY_ROWS, SURVEY_CORRELATION = 4, 100, 0.2  # At least so many, and so much above chance.
SURVEY_ERROR = 0.015  # Below this, even a survey is taken to follow a law.
FEW_SETTINGS = 40  # On so few, the front never goes flat, as each further constant fits some of the noise.
FIRST_REVIEW, SETTLED_WORK = 1.2e8, 5e8  # Work before a rough fit is taken for noise, and before most islands agree.
FLAT_ROUNDS, FLAT_COST, FLAT_GAIN = 3, 12.0, 1.06  # Flat: for 3 rounds, the last 12 nats have gained under 6%.
BREAKTHROUGH = 4.0  # An error this many times below what was taken for noise shows that it was not noise.
REVIEWED, REVIEW_ROUNDS = 2, 4  # Formulas that are refitted under each kind of noise, and the rounds of IRLS for each.
UNDISCOUNTED_SHARE = 0.1  # Of the variance. Outliers that leave less may be the signal.
SUSPECT_RISK = 2.0  # Where single rows decide this many nats of the best formula, more are refitted.
ABSORBED_DRIFT = 4.0  # The closest fit follows some of a drift, which may last this many times longer than it leaves.
SOLE_LEVERAGE = 0.9999  # A row with more than this decides a constant alone.
OWN_ROUNDS = 6  # Of IRLS for each finalist, under a likelihood whose weights differ much from formula to formula.
RENEWAL_GAIN, RENEWAL_WORK = 2.0, 1.3  # Under known noise: the nats, and the growth in work, that renew the table.

# When to stop.
CLIFF, CLIFF_COST = 1e7, 5.0  # A law's error is this far below that of any formula 5 nats cheaper.
LEAST_GAIN = 0.5  # In the score. Less is no progress.
NOISE_PATIENCE = 5e7  # Work without progress, for each nat of the best formula, before the noise floor is accepted.
SUSPECT_CONSTANTS = (
    4  # On many rows, each fitted constant up to so many hints at a law still to find, and adds as much.
)
LEADERS, CONTENDING = 24, 25.0  # The best formulas that are kept, and how far behind one may lie to be scored in full.

# The structure priors. Under noise the score charges a constant for its digits, so its flat price is lower.
LAW_PRICES = Prices()
MEASURED_PRICES = Prices(
    exponent=2.5,
    surcharge=1.5,
    functions={"identity": 1.0, "exp": 1.8, "log": 1.8, "hinge": 4.0},
    coefficients={"exp": 0.7, "identity": 1.5, "log": 1.5, "hinge": 1.0},
    shape_coefficient=0.3,
)
# On many rows the data can tell a law from a shape that resembles it, so shapes and fitted numbers need no favour.
WELL_MEASURED_PRICES = replace(
    MEASURED_PRICES, surcharge=0.0, shape_surcharge=1.5, shape_coefficient=1.5, coefficients={}, exponent=3.5
)
# Where no law explains a table, plain terms and hinges predict well, and curves and high powers run wild on new rows.
TREND_PRICES = Prices(
    variable=0.5,
    column_choice=0.35,
    power=4.0,
    surcharge=5.0,
    functions={"identity": 3.0, "log": 1.5, "hinge": 0.3},
    coefficients={"hinge": 1.0},
    shape_coefficient=1.0,
    shape_surcharge=3.0,
)
ANY_RELATION_COST = 3.0  # The prior odds are 20 to 1 for a constant against any one formula of the same cost.
# Once a survey's formula beats a constant by CLEAR_SIGNAL, further terms are likely real, and pay less. With more rows
# the price rises again, since on a large table effects too small to matter are still significant.
CLEAR_SIGNAL, FULL_PRICE_ROWS, LEAST_WEIGHT, MOST_WEIGHT = 40.0, 1400, 0.5, 1.5
LEAST_CONSTANT_COST = 2.0  # A constant that the data hardly settle must not come free, or chance would add many.
NODE_COST = 1.5  # Of a formula that does not fit the mold.
EXACT_CONSTANT_COST = 4.0  # A law's constants are mostly short numbers, however precise the fit.

# On few settings, where the prior weighs as much as the data.
LUCKY_SETTINGS = 60  # On fewer than about this many, a formula may fit by luck.
COINCIDENCE_COST = 2.0  # Of an exact number where a measured law would have a fitted one.
PLAIN_COST, LEVELLING = (
    9.0,
    0.8,
)  # A line, a saturation and a sigmoid are about equally likely.
FEW_ROWS_DISCOUNT = 0.5  # Off the cost of constants: with the noise unsure, their posterior is wider than normal.
MOST_DISCOUNTED = (
    12.0  # The nats of about three constants. Any more, and a formula could buy its way through every row.
)

# The risks, which `objective/risks.py` explains.
PROBES, FEWEST_PROBES = 512, 96
JITTER, MARGIN = 0.2, 0.1  # How far new rows may lie: along a column's ranks, and beyond its range.
USUAL_LEVERAGE = 0.9  # The end of a sweep has as much as this under a sound formula.
SHARP_EDGE_COST = 10.0  # More than a jump costs, which is the honest way to write one.
POLE_COST, BEYOND_COST, WAVE_COST, ODD_EXPONENT_COST, TOO_CLOSE_COST = 8.0, 3.0, 20.0, 8.0, 4.0
ROUGHNESS = 4.0  # A flaw multiplies the expected squared error by up to 1 + 4 * error, and by 2 at most.
SLOW_WAVE, FAST_WAVE = 0.7, 2.0  # Radians between neighbouring settings: nine to a period, and three.
CONSENSUS_TEMPERATURE = 4.0  # In nats. A score is no surer than this, so leaders that are so near have an equal say.
DISSENT_WEIGHT = 0.5  # New settings for each measured one. More gains nothing, and favours longer formulas.
WIDEST_DISSENT = 100.0  # In units of the noise. One place where a formula runs wild must not decide alone.
SMALLEST_EXPONENT, LARGEST_EXPONENT = 0.03, 12.0

CLEAN_RATE = 0.05  # On clean data, the log of squared error that one nat must buy.


@dataclass(frozen=True)
class Style:
    """How an island spends its work.

    `strategy` gives each proposer's share of the work, and `exact_strategy` the same once a fit is exact and needs only
    to be shortened. Candidates race on `rows` rows, and the finalists are scored on `final_rows`.
    """

    strategy: Mapping[str, float]
    exact_strategy: Mapping[str, float] = field(default_factory=lambda: {"refill": 0.6, "grow": 0.3, "argument": 0.1})
    later_strategy: Mapping[str, float] = field(default_factory=dict)  # More shares, after the quick phase.
    rows: int = 48
    final_rows: int = 192
    noisy: bool = False
    greedy: bool = False  # Grow long sums term by term, instead of looking for the one exact structure.
    mutants: int = 170  # Random edits of a parent, where no population makes them.
    sites: int = 1000  # Places in a parent at which features are screened.
    sampled_groups: int = 96  # Vectors of random features that are screened for a parent.
    grown: int = 14  # The best-screened features of each bank, which are fitted.
    first_steps: int = 10  # Of Levenberg-Marquardt, for all candidates.
    later_steps: int = 18  # For the `semifinalists`.
    semifinalists: int = 16

    def broadened(self) -> "Style":
        """For a search that the quick moves have not ended: more proposers, and more features and edits."""
        if self.greedy:
            return self
        counts = {name: 5 * getattr(self, name) // 2 for name in ("mutants", "sampled_groups")}
        counts |= {"grown": self.grown + 6, "semifinalists": self.semifinalists + 10}
        return replace(self, strategy={**self.strategy, **self.later_strategy}, **counts)  # type: ignore[arg-type]

    def without(self, *proposers: str) -> "Style":
        shares = {name: share for name, share in self.later_strategy.items() if name not in proposers}
        return replace(self, later_strategy=shares)

    def rate(self, rows: int) -> float:
        """The log of squared error that one nat of description must buy."""
        return 2 / rows if self.noisy else CLEAN_RATE


CLEAN = Style(
    {"breed": 0.6, "grow": 0.2, "refill": 0.11, "argument": 0.05},
    later_strategy={
        "waves": 0.15,
        "phase": 0.06,
        "peaks": 0.02,
        "compose": 0.1,
        "ratio": 0.1,
        "symmetry": 0.8,
        "part": 0.5,
    },
)
NOISY = Style(
    {"breed": 0.52, "grow": 0.2, "refill": 0.1, "argument": 0.04, "shape": 0.1, "break": 0.02},
    later_strategy={"waves": 0.03, "phase": 0.02, "peaks": 0.02, "ratio": 0.02, "part": 0.3},
    rows=256,
    final_rows=1024,
    noisy=True,
    mutants=110,
    sampled_groups=64,
    grown=10,
    semifinalists=12,
)
ROUGH = Style(
    {"stepwise": 0.4, "grow": 0.33, "refill": 0.15, "shape": 0.08, "break": 0.04},
    rows=1024,
    final_rows=2048,
    noisy=True,
    greedy=True,
    mutants=20,
    sites=10,
    sampled_groups=32,
    grown=4,
    first_steps=1,
    later_steps=5,
    semifinalists=4,
)

# The races.
FINALISTS = 5
LOOSE_SHARE = 0.6  # Of a beam's molds, which start with every coefficient free. Rounding fixes those that were right.
HEAT_TOLERANCE = 0.3  # A first fit goes on only while a step can gain this share of the error.
RIVAL_MARGIN = (
    5.0  # Under noise, an island also reports what lies this many nats behind its front, as risks may decide.
)
CLEAN_PROGRESS, NOISY_PROGRESS = 0.1, 0.003  # In the mean log error of an island's front.

# The archive of an island's leaders.
DEAREST_LAW = 55  # On clean data, dearer models are mostly approximations, and get few turns.
TURN_HANDICAP, SIGNATURE_HANDICAP = 4.0, 1.5  # In log error: for each turn, and for the log of the turns of its like.

# The population.
CELLS, PARENTS, CHILDREN = 2048, 48, 700
PARENT_COSTS, DEAREST_ELITE = (10, 55), 70  # The range of caps on a parent's cost, and the cost of any member.
MUTANTS, FEATURE_GROUPS, GROWTHS = 10, 10, 2  # For each parent.
REACH = 300.0  # Times the least error at its cost: a fit that cannot get this close is given up.

# The beams.
PAIRED, MULTIPLIED = 500, 160  # The cheapest features, which are tried in all pairs and in all products of two.
POLYNOMIAL_TERMS = 30

# Stepwise selection.
STEPWISE_COLUMNS, STEPWISE_TERMS, MOST_FACTORS, KNOTS = 64, 40, 3, 8
NEAR_POLE = 0.1  # A variable whose least value is below this share of its median is not divided by.
SIZE_POWER = 0.7  # A term's gain is divided by this power of its nodes. At 1, the many weak linear terms come first.
STEPWISE_TRIALS = 5  # The best-screened terms, whose leave-one-out error is worked out.
LEAST_TERM_GAIN = 2.0  # In nats.
PRUNED_SHARE = 0.8  # Of the room for nodes, to which a sum is pruned. It overshoots by as much.
WHOLE_EVERY, ADDED_NODES = 4, 25  # One turn in so many builds a whole sum. The others add to a leader, up to so much.

# The user's front.
SHORT = 14  # Formulas below this size are the ones that people read, and each such size gets a best of its own.
FEWEST_ROWS, MOST_ROWS = 6, 20


def _has_trends(noise: float, rows: int, is_survey: bool) -> bool:
    """Whether a table is better taken for a sum of many effects than for a law."""
    return (is_survey and noise > SURVEY_ERROR) or (rows > NOISY.rows and noise > LAWLESS_ERROR)


def styles_for(noise: float, rows: int, is_survey: bool, settled: bool) -> tuple[Style, ...]:
    """For each of four islands. Until the noise is `settled`, most go on as if the data were clean."""
    if not noise:  # Two proposers open with a long turn that finds much the same on any island.
        return CLEAN, CLEAN.without("symmetry"), CLEAN.without("waves"), CLEAN.without("waves", "symmetry")
    if _has_trends(noise, rows, is_survey):
        return (ROUGH, NOISY if is_survey else CLEAN, ROUGH, ROUGH) if settled or is_survey else (ROUGH, *[CLEAN] * 3)
    last = ROUGH if noise >= ROUGH_ERROR and rows > NOISY.rows else NOISY
    return (NOISY, CLEAN, NOISY, last) if settled else (NOISY, CLEAN, CLEAN, CLEAN)


def prices_for(noise: float, rows: int, is_survey: bool) -> Prices:
    if not _has_trends(noise, rows, is_survey):
        return LAW_PRICES if not noise else WELL_MEASURED_PRICES if rows > NOISY.rows else MEASURED_PRICES
    if is_survey and -rows / 2 * math.log(noise) > CLEAR_SIGNAL:
        return replace(TREND_PRICES, weight=min(max(rows / FULL_PRICE_ROWS, LEAST_WEIGHT), MOST_WEIGHT))
    return TREND_PRICES


def surcharges(pool: Pool) -> dict[str, float]:
    """The pool's own costs, in nats."""
    return {name: NODE_COST * nodes for name, nodes in pool.extra_nodes.items()}
