from rp_weigher.tests import builders


def test_the_plainest_host_wins_only_a_tie():
    def with_traits(present, used=0, **options):
        host = builders.lone_host(present, VCPU=(1000, used))
        return builders.capacity_score(
            builders.taking(host, VCPU=1), **options
        )

    assert with_traits([]) > with_traits(['CUSTOM_A']) > with_traits([], 1)
    assert with_traits([]) == with_traits(['CUSTOM_A'], traits=['HW_*'])
