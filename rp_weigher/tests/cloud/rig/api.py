"""What an administrator does through Keystone, Nova and Placement."""

import contextlib
import uuid

from keystoneauth1 import adapter
from keystoneauth1 import session
from keystoneauth1.identity import v3

from rp_weigher.tests.cloud.rig import processes
from rp_weigher.tests.cloud.rig import stand_ins

HOST = 'OS-EXT-SRV-ATTR:host'
_TASK = 'OS-EXT-STS:task_state'


class Api:
    def __init__(self, credentials, wait):
        self._wait = wait
        self._uuids = {}
        self.session = session.Session(
            v3.Password(**credentials), timeout=processes.PATIENCE
        )
        self.keystone = self._adapter('identity')
        self.nova = self._adapter('compute', '2.96')
        self.placement = self._adapter('placement', '1.39')

    def _adapter(self, service_type, microversion=None):
        return adapter.Adapter(
            self.session, service_type, default_microversion=microversion
        )

    def add_user(self, credentials, roles):
        name, password = credentials['username'], credentials['password']
        project = self._create('project', name=name, domain_id='default')
        user = self._create(
            'user', name=name, password=password, domain_id='default'
        )
        for role in self.keystone.get('/roles').json()['roles']:
            if role['name'] in roles:
                self.keystone.put(
                    f'/projects/{project}/users/{user}/roles/{role["id"]}'
                )

    def add_endpoint(self, service_type, url):
        service = self._create('service', type=service_type, name=service_type)
        for interface in ('public', 'internal'):
            self._create(
                'endpoint', service_id=service, interface=interface, url=url
            )

    def _create(self, kind, **fields):
        answer = self.keystone.post(f'/{kind}s', json={kind: fields})
        return answer.json()[kind]['id']

    def providers(self, query=''):
        """Their UUIDs, by name."""
        answer = self.placement.get(f'/resource_providers?{query}').json()
        return {p['name']: p['uuid'] for p in answer['resource_providers']}

    def ready_hosts(self):
        return set(self.providers('resources=VCPU:1&required=COMPUTE_NODE'))

    def services(self):
        listed = self.nova.get('/os-services?binary=nova-compute').json()
        return {each['host']: each for each in listed['services']}

    def change_service(self, host, **fields):
        url = f'/os-services/{self.services()[host]["id"]}'
        self.nova.put(url, json=fields)

    def delete_service(self, host):
        self.nova.delete(f'/os-services/{self.services()[host]["id"]}')

    def add_device(self, host, name, resource_class, total):
        body = {
            'name': name,
            'uuid': str(uuid.uuid4()),
            'parent_provider_uuid': self.providers()[host],
        }
        self.placement.post('/resource_providers', json=body)
        self.placement.put(
            f'/resource_providers/{body["uuid"]}/inventories',
            json={
                'resource_provider_generation': 0,
                'inventories': {resource_class: {'total': total}},
            },
        )

    def remove_device(self, name):
        """Waits for its allocations to go."""
        url = f'/resource_providers/{self.providers()[name]}'
        self._wait(
            name, lambda: self.placement.delete(url, raise_exc=False).ok
        )

    def traits(self, name):
        return set(self.placement.get(self._traits_url(name)).json()['traits'])

    def change_traits(self, name, add=(), remove=()):
        for trait in add:
            if trait.startswith('CUSTOM_'):
                self.placement.put(f'/traits/{trait}')
        url = self._traits_url(name)

        def write():
            body = self.placement.get(url).json()
            body['traits'] = sorted({*body['traits'], *add} - {*remove})
            answer = self.placement.put(url, json=body, raise_exc=False)
            assert answer.ok or answer.status_code == 409, answer.text
            return answer.ok

        self._wait(f'the traits of {name}', write)

    def _traits_url(self, name):
        if name not in self._uuids:
            self._uuids = self.providers()
        return f'/resource_providers/{self._uuids[name]}/traits'

    def allocations(self):
        """consumer -> provider's name -> resources, for the whole cloud."""
        found = {}
        for name, provider in self.providers().items():
            url = f'/resource_providers/{provider}/allocations'
            allocations = self.placement.get(url).json()['allocations']
            for consumer, allocation in allocations.items():
                found.setdefault(consumer, {})[name] = allocation['resources']
        return found

    def flavor(self, specs, vcpus=1, name=None, ram=512):
        """Returns its id, which is also its name."""
        name = name or f'flavor-{uuid.uuid4().hex[:8]}'
        sizes = {'vcpus': vcpus, 'ram': ram, 'disk': 1}
        self.nova.post(
            '/flavors', json={'flavor': {'id': name, 'name': name, **sizes}}
        )
        self.nova.post(
            f'/flavors/{name}/os-extra_specs', json={'extra_specs': specs}
        )
        return name

    def boot(self, flavor, every=0.5, hints=None, **fields):
        """Returns the server once it is ACTIVE or in ERROR."""
        body = {
            'name': flavor,
            'flavorRef': flavor,
            'imageRef': stand_ins.IMAGE,
            'networks': 'none',
            **fields,
        }
        request = {'server': body, 'os:scheduler_hints': hints or {}}
        answer = self.nova.post('/servers', json=request)
        return self.settled(answer.json()['server'], every=every)

    def act(self, server, action, arguments=None, until='ACTIVE'):
        self.nova.post(
            f'/servers/{server["id"]}/action', json={action: arguments}
        )
        server = self.settled(server, until)
        assert server['status'] == until, server.get('fault')
        return server

    def settled(self, server, status='ACTIVE', every=0.5):
        def look():
            now = self.nova.get(f'/servers/{server["id"]}').json()['server']
            return (
                now['status'] in (status, 'ERROR') and not now[_TASK] and now
            )

        return self._wait(f'{server["id"]} to be {status}', look, every)

    def delete(self, server):
        self.nova.delete(f'/servers/{server["id"]}')

    def delete_until_gone(self, server):
        """Nova's delete fails, with ReshapeFailed, if a cold move of a PCI
        device that is in Placement starts from that host at the same moment.
        """
        url = f'/servers/{server["id"]}'

        def is_gone():
            answer = self.nova.get(url, raise_exc=False)
            if answer.ok and not answer.json()['server'][_TASK]:
                self.nova.delete(url, raise_exc=False)
            return answer.status_code == 404

        self.delete(server)
        self._wait(f'{server["id"]} to go', is_gone, 0.5)

    def servers(self):
        return self.nova.get('/servers').json()['servers']

    def aggregates(self):
        return self.nova.get('/os-aggregates').json()['aggregates']

    def add_aggregate(self, name, hosts, **metadata):
        body = {'aggregate': {'name': name}}
        made = self.nova.post('/os-aggregates', json=body).json()['aggregate']
        self.change_aggregate(made, 'set_metadata', metadata=metadata)
        for host in hosts:
            self.change_aggregate(made, 'add_host', host=host)
        return made

    def change_aggregate(self, aggregate, action, **arguments):
        url = f'/os-aggregates/{aggregate["id"]}/action'
        self.nova.post(url, json={action: arguments})

    def add_racks(self, by_host):
        for rack in sorted(set(by_host.values())):
            hosts = [host for host in by_host if by_host[host] == rack]
            self.add_aggregate(rack, hosts, rack=rack)

    def server_group(self, policy):
        body = {'server_group': {'name': policy, 'policy': policy}}
        made = self.nova.post('/os-server-groups', json=body).json()
        return made['server_group']['id']

    def delete_aggregates(self):
        for aggregate in self.aggregates():
            url = f'/os-aggregates/{aggregate["id"]}'
            for host in aggregate['hosts']:
                self.nova.post(
                    f'{url}/action', json={'remove_host': {'host': host}}
                )
            self.nova.delete(url)

    @contextlib.contextmanager
    def undoing(self):
        """Undoes new servers, flavors and aggregates, and hosts' traits."""

        def listed():
            return {
                f'/{kind}/{each["id"]}'
                for kind in ('servers', 'flavors')
                for each in self.nova.get(f'/{kind}').json()[kind]
            }

        before = listed()
        traits = {host: self.traits(host) for host in self.ready_hosts()}
        try:
            yield
        finally:
            for url in listed() - before:
                self.nova.delete(url)
            self._wait('the servers to go', lambda: listed() <= before)
            self.delete_aggregates()
            for host, had in traits.items():
                if (has := self.traits(host)) != had:
                    self.change_traits(host, had - has, has - had)

    def delete_everything(self):
        for server in self.servers():
            self.delete(server)
        self._wait('the servers to go', lambda: not self.servers())
        for flavor in self.nova.get('/flavors').json()['flavors']:
            self.nova.delete(f'/flavors/{flavor["id"]}')
