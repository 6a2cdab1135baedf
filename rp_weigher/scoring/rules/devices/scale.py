"""The units of the devices rule. A score of 1 is worth 10 points."""

from rp_weigher.scoring import model
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.defragment import stranding
from rp_weigher.scoring.policy import Policy

# Nova's RAM, CPU and disk weighers can open a gap of 3 points, and its PCI
# weigher 1 more. A step, at 5 points, outweighs them.
STEP = 0.5
# What is left of a step for devices that nobody has been asking for.
UNWANTED = 0.2
# The most that stranding can cost or gain.
MOST_STRANDED = 3 * STEP
# Nobody asks for locality, so it must not crowd the hosts that offer it. Its
# worth has to outweigh stranding within a host, so the prices on hosts rise
# instead. The best locality is then worth 1.5 times as many vCPUs a CPU.
AGAINST_LOCALITY = 4.5
# What is left of locality beside a flavor's preferred device rule. That rule
# is then worth more than locality, stranding and the prices on room together.
BESIDE_A_DEVICE_RULE = 0.4

# An operator's own weigher must be able to outweigh an idle device and what is
# stranded there together. These are their shares of its multiplier.
_STEP_SHARE, _STRANDED_SHARE = 0.6, 0.3
# We give way no further than to a multiplier of this.
LEAST_MULTIPLIER = 3.0


def step(policy: Policy) -> float:
    return min(STEP, _STEP_SHARE * _limit(policy.own_weigher_multiplier))


def room_step(request: model.Request, policy: Policy) -> float:
    if request.seeks_locality:
        return STEP * AGAINST_LOCALITY * locality_share(request, policy)
    return step(policy)


def bystander_factor(request: model.Request, policy: Policy) -> float:
    """Landing beside idle devices must keep pace with the prices on room."""
    return max(room_step(request, policy) / step(policy), 1.0)


def locality_share(request: model.Request, policy: Policy) -> float:
    """What is left of locality, and so of the prices that offset it."""
    share = beside_own_weigher(policy.own_weigher_multiplier)
    device_rules, _ = constraints.soft(request)
    if device_rules and policy.rule_multipliers.get('affinity', 1.0):
        return min(share, BESIDE_A_DEVICE_RULE)
    return share


def beside_own_weigher(own_multiplier: float) -> float:
    """The prices may not drown an operator's weigher, so locality shrinks."""
    most_step = _STEP_SHARE * _limit(own_multiplier)
    return min(1.0, most_step / (STEP * AGAINST_LOCALITY))


def most_stranded(policy: Policy) -> float:
    limit = _limit(policy.own_weigher_multiplier)
    return min(MOST_STRANDED, _STRANDED_SHARE * limit)


def idle_cost(name: str, request: model.Request, policy: Policy) -> float:
    """Of using up the CPUs and memory beside an idle device of this class."""
    mix = stranding.learnt_mix(request, policy)
    is_wanted = mix is None or name in mix.classes
    cost = step(policy) * bystander_factor(request, policy)
    return cost * (1.0 if is_wanted else UNWANTED)


def _limit(own: float) -> float:
    return max(own, LEAST_MULTIPLIER) / 10 if own else float('inf')
