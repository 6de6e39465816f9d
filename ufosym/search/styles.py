"""How an island spends its work, by how much of the target is noise. The values were set on the benchmarks."""

from dataclasses import dataclass, replace

ROUGH_ERROR = 0.003  # An unexplained share of the variance above which data count as rough.


@dataclass(frozen=True)
class Style:
    """Candidates race on `rows` rows, and the finalists are scored on `final_rows`."""

    rows: int = 48
    final_rows: int = 192
    noisy: bool = False
    # Grow large sums term by term, instead of looking for the one exact structure.
    greedy: bool = False
    # The share of moves that fill a part with a beam, instead of racing single edits.
    beam_share: float = 0.45
    # The share of work that goes to the population.
    breeding_share: float = 0.6
    mutants: int = 170
    sites: int = 1000
    sampled_groups: int = 96
    grown: int = 14
    first_steps: int = 10
    later_steps: int = 18
    semifinalists: int = 16

    def broadened(self) -> "Style":
        """For a search that the quick moves have not ended: more edits of each parent, and fewer beams."""
        if self.greedy:
            return self
        counts = {name: 5 * getattr(self, name) // 2 for name in ("mutants", "sampled_groups")}
        return replace(self, beam_share=0.3, grown=self.grown + 6, semifinalists=self.semifinalists + 10, **counts)

    def rate(self, rows: int) -> float:
        """The log of squared error that one nat of description must buy."""
        return 2 / rows if self.noisy else 0.05


CLEAN = Style()
NOISY = Style(rows=256, final_rows=1024, noisy=True, mutants=110, sampled_groups=64, grown=10, semifinalists=12)
ROUGH = Style(
    rows=1024,
    final_rows=2048,
    noisy=True,
    greedy=True,
    beam_share=0.4,
    mutants=20,
    sites=10,
    sampled_groups=32,
    grown=4,
    first_steps=1,
    later_steps=5,
    semifinalists=4,
)


def style_for(noise: float, rows: int) -> Style:
    return CLEAN if not noise else ROUGH if noise >= ROUGH_ERROR and rows > NOISY.rows else NOISY
