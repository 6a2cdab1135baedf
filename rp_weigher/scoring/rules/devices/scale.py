"""The units of the devices rule. A score of 1 is worth 10 points."""

from rp_weigher.scoring import model
from rp_weigher.scoring.defragment import stranding
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.policy import Policy

# Nova's RAM, CPU and disk weighers can open a gap of 3 points, and its PCI
# weigher 1 more. A step, at 5 points, outweighs them.
STEP = 0.5
# What is left of a step for devices that nobody has been asking for.
UNWANTED = 0.2
# The most that stranding can cost or gain.
MOST_STRANDED = 3 * STEP
# What is left of the prices on room beside a preference that was asked for.
# They then stay below a server group's step.
BESIDE_A_PREFERENCE = 1 / 3
# Nobody asks for locality, so it must not crowd the hosts that offer it. Its
# worth has to outweigh stranding within a host, so the prices on hosts rise
# instead. The best locality is then worth 1.5 times as many vCPUs a CPU.
AGAINST_LOCALITY = 4.5

# An operator's own weigher must be able to outweigh an idle device and what is
# stranded there together. These are their shares of its multiplier.
_STEP_SHARE, _STRANDED_SHARE = 0.6, 0.3
# We give way no further than to a multiplier of this.
LEAST_MULTIPLIER = 3.0


def step(policy: Policy) -> float:
    return min(STEP, _STEP_SHARE * _limit(policy))


def room_step(request: model.Request, policy: Policy) -> float:
    return step(policy) * _beside_preferences(request, policy)


def bystander_factor(request: model.Request, policy: Policy) -> float:
    """Landing beside idle devices must keep pace with the prices on room."""
    return max(_beside_preferences(request, policy), 1.0)


def _beside_preferences(request: model.Request, policy: Policy) -> float:
    group = request.server_group
    is_soft = group and model.group_policy(group.policy).weigher
    if is_soft or domain_rules.matter(request) or request.specs.preferred:
        return BESIDE_A_PREFERENCE
    # Higher prices would drown an operator's own weigher.
    if request.seeks_locality and not policy.own_weigher_multiplier:
        return AGAINST_LOCALITY
    return 1.0


def most_stranded(policy: Policy) -> float:
    return min(MOST_STRANDED, _STRANDED_SHARE * _limit(policy))


def idle_cost(name: str, request: model.Request, policy: Policy) -> float:
    """Of using up the CPUs and memory beside an idle device of this class."""
    mix = stranding.learnt_mix(request, policy)
    is_wanted = mix is None or name in mix.classes
    cost = step(policy) * bystander_factor(request, policy)
    return cost * (1.0 if is_wanted else UNWANTED)


def _limit(policy: Policy) -> float:
    own = policy.own_weigher_multiplier
    return max(own, LEAST_MULTIPLIER) / 10 if own else float('inf')
