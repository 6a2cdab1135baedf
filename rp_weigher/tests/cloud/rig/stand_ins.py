"""A Glance with one image, and a Neutron with nothing in it."""

import contextlib
from http import server
import json
import threading
from urllib import parse

IMAGE = '70a599e0-31e7-49b7-b260-868f441e862b'

_IMAGE = {
    'id': IMAGE,
    'name': 'empty',
    'status': 'active',
    'visibility': 'public',
    'container_format': 'bare',
    'disk_format': 'raw',
    'size': 1,
    'min_disk': 0,
    'min_ram': 0,
}


def versions(href):
    link = {'rel': 'self', 'href': href}
    return {'versions': [{'id': 'v2.0', 'status': 'CURRENT', 'links': [link]}]}


_ANSWERS = {
    '/': versions('/v2/'),
    '/network': versions('/v2.0/'),
    f'/v2/images/{IMAGE}': _IMAGE,
    '/v2/schemas/image': {
        'name': 'image',
        'properties': {name: {} for name in _IMAGE},
    },
    **{
        f'/v2.0/{path}': {path.replace('-', '_'): []}
        for path in ('networks', 'ports', 'security-groups')
    },
    # Without it, Nova migrates no server with a PCI alias live.
    '/v2.0/extensions': {
        'extensions': [{'alias': 'binding-extended', 'name': 'Bindings'}]
    },
}


class _Handler(server.BaseHTTPRequestHandler):
    def do_GET(self):
        answer = _ANSWERS.get(parse.urlsplit(self.path).path)
        body = json.dumps(answer or {}).encode()
        self.send_response(200 if answer else 404)
        self.send_header('Content-Type', 'application/json')
        self.send_header('Content-Length', str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        """A shelved server's snapshot is the same image again."""
        self.rfile.read(int(self.headers.get('Content-Length', 0)))
        self.path = f'/v2/images/{IMAGE}'
        self.do_GET()

    do_DELETE = do_PATCH = do_PUT = do_POST

    def log_message(self, *_):
        pass


class _Server(server.ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def serve():
    """Yields the URL of both."""
    with _Server(('127.0.0.1', 0), _Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        try:
            yield f'http://127.0.0.1:{httpd.server_port}'
        finally:
            httpd.shutdown()
