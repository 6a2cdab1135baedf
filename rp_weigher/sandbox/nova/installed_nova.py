"""What the scheduler would log at its start about the Nova that is here."""

from nova import objects

from rp_weigher.nova_plugin.compat import compatibility


def problems() -> list[str]:
    objects.register_all()
    found = compatibility.loop_problem(), compatibility.prediction_problem()
    return [problem for problem in found if problem]
