"""The mold as an array of nodes, the form in which kernels edit and fit it. This module does not import Numba.

A TERM is its number times the product of its children. A VARIABLE is an input raised to its number. A BLOCK is a
function of the sum of its children, raised to its number. Node 0 is an identity block, and its `span` is the count of
nodes in use. A canonical mold is in preorder, with `span` the size of each subtree; an edit appends nodes, and removes
one by setting its parent to DETACHED.

A mold whose node 0 is `free` is a feature: its one term is never multiplied out.

`index` points into a library of SYMBOL records: functions first, then variables.
"""

import numpy as np

TERM, VARIABLE, BLOCK = range(3)
IDENTITY, EXP, LOG = range(3)  # Every library starts with these, allowed or not, because the canonical form uses them.
DETACHED = -1
CAPACITY = 128
MOST_PARAMETERS = 47

# Description lengths, in nats. The costs of functions and of variables are in their SYMBOL records.
TERM_COST = 1.0
FREE_COEFFICIENT_COST = 2.5
OUTER_WEIGHT_COST = 1.5
FREE_EXPONENT_COST = 4.0

NODE = np.dtype(
    [
        *((name, "i4") for name in ("kind", "index", "parent", "span", "free")),
        ("register", "i2"),  # After lowering: a term's product, a variable's value or a block's argument.
        ("column", "i2"),
        ("number", "f8"),
        ("key", "i8"),  # A hash of the subtree, less the node's own number.
    ]
)

# `start` and `length` locate the symbol's instructions among the macros; a variable has `column` >= 0.
# `anchor` is a point where a function is smooth and not flat, and `value` and `slope` are taken there.
# In nats: `cost` is that of one use, `exponent_cost` that of a free exponent, and `coefficient_cost` that of a free
# coefficient in its argument. `power_cost` is a surcharge for each unit by which the size of its exponent passes 1.
SYMBOL = np.dtype(
    [
        *((name, "i4") for name in ("start", "length", "column", "never_negative", "has_zero", "allowed", "size")),
        *((name, "f8") for name in ("anchor", "value", "slope")),
        *((name, "f8") for name in ("cost", "exponent_cost", "coefficient_cost", "power_cost")),
    ]
)

# What the search keeps beside each mold. `signature` hashes its functions, and `key` its structure and rough start.
# A fit gives up if it cannot get below the error `bar`. `parent` is the cell of the population that it was bred from.
SCORE = np.dtype(
    [
        *((name, "f8") for name in ("error", "cost")),
        *((name, "i8") for name in ("size", "signature", "key", "parent")),
        ("bar", "f8"),
    ]
)
