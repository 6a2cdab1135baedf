"""What the manual's commands take for granted, and those that cannot run.

test_manual finds every ``openstack`` and ``rp-weigher`` command in the code
blocks of every page, so a new page needs no entry here. A page's commands run
in order, in a directory of their own, and what they make is then undone.

Each page starts with:

* the hosts of rig.hardware, the flavor m1.small with one running server, and
  one server that failed to boot;
* the cloud "prod" in clouds.yaml and OS_CLOUD, and $GROUP, $ID1 and $ID2;
* the scheduler's nova.conf and nova-scheduler.log.

A flavor, an aggregate or a snapshot (*.json) that a command names is made just
before it, unless an earlier command made it. If a command still fails:

    it needs                                    add it to
    an input file                               FILES
    an option in nova.conf                      SCHEDULER_OPTIONS
    a real host, UUID or path for an example    stand_ins_for
    to exit with other than 0                   STATUSES
    what this cloud does not have               NOT_RUN, with the reason

To run one page: tools/tox -e cloud -- -k 'test_a_page and racks'
"""

from rp_weigher.tests.cloud.rig import stand_ins

# A regular expression for commands, and why this cloud cannot run them.
NOT_RUN = {
    r'^openstack accelerator ': (
        'it has no Cyborg; integration/cyborg_plugin runs the real one'
    ),
    r'server create .*--flavor gpu\.pair': 'the flavor needs Cyborg',
    r'pcie-groups |--cyborg-config-file': (
        "it needs a compute node's /sys; unit/cli and unit/check make one up"
    ),
    r' --load-from ': 'it has no Prometheus; test_relief starts one',
    r'--required CUSTOM_LOAD': 'no agent has made those traits',
    r' --mix ': 'its scheduler does not defragment, so has logged no mix',
    r'^rp-weigher apply ': (
        'it waits for a yes, and moves servers; test_nfv_hosts runs it'
    ),
    r'simulate --example ': (
        'it needs no cloud, and takes long; functional/simulator runs it'
    ),
}

SCHEDULER_OPTIONS = {
    'resource_provider_decision_records': True,
    'resource_provider_topology_levels': 'pod,rack',
    'resource_provider_hint_traits': 'STORAGE_*',
}

# Of commands that report what they found in their exit status.
STATUSES = {
    'rp-weigher check': (0, 1),
    # The server that failed would fit on no host.
    'rp-weigher plan room-for --server': (1,),
}

FILES = {
    'next-quarter.yaml': 'workload: {requests: 10, mix: {m1.small: 1}}\n',
    'change.conf': '[filter_scheduler]\nresource_provider_strategy = pack\n',
}


def stand_ins_for(request_id, server):
    """What a reader would put in place of the manual's examples.

    Each key is a regular expression. Paths of the system become paths in the
    directory where the commands run.
    """
    return {
        r'/(etc|var/log)/nova/': '',
        # These services do not log to a journal.
        r'^journalctl [^|]*': 'cat nova-scheduler.log ',
        r'req-(…|\.\.\.)': request_id,
        r'\bUUID\b': server,
        r'\bIMAGE\b': stand_ins.IMAGE,
        r'\bcompute-\d+\b': 'small1',
        r'(?<=server create )(.*) \.\.\.$': (
            rf'\1 --flavor m1.small --image {stand_ins.IMAGE} --no-network vm'
        ),
    }
