"""Reads from Cinder which volumes are encrypted."""

from rp_weigher.clients import service

PAGE_SIZE = 1000


class Client(service.InCatalog):
    title, service_type, version = 'Cinder', 'block-storage', '3'

    def encryption(self) -> dict[str, bool]:
        """By UUID, of every volume that this user may see."""
        found: dict[str, bool] = {}
        params = {'all_tenants': 'true', 'limit': PAGE_SIZE}
        while True:
            page = self.get('/volumes/detail', params)['volumes']
            if all(each['id'] in found for each in page):
                return found
            found |= {each['id']: each['encrypted'] for each in page}
            params['marker'] = page[-1]['id']
