"""The progress display of a fit, whose formulas are shown with rounded constants."""

from functools import partial

from ufosym.estimators.display import rounded_text
from ufosym.fitting import progress

progress_bar = partial(progress.progress_bar, describe=rounded_text)
