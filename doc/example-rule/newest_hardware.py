from rp_weigher.scoring import model
from rp_weigher.scoring import rule

GENERATIONS = {'CUSTOM_GEN_1': 0.0, 'CUSTOM_GEN_2': 0.5, 'CUSTOM_GEN_3': 1.0}


class NewestHardware(rule.Rule):
    """For flavors with ``example:hardware=newest``, newer hosts win."""

    worth = 20.0  # above devices, below locality
    symmetric = True
    reads = rule.Reads.HOST

    def applies(self) -> bool:
        return self.request.specs.raw.get('example:hardware') == 'newest'

    def score(self, candidate: model.Candidate) -> float:
        traits = candidate.traits()
        return max((GENERATIONS.get(name, 0.0) for name in traits), default=0)

    def reason(self, candidate: model.Candidate) -> str:
        return ', '.join(GENERATIONS.keys() & candidate.traits())
