"""Runs one unmodified OpenStack program, without its route lookup.

``launch SCRIPT ARGUMENT...`` runs a console script, such as nova-scheduler.
``launch --wsgi MODULE PORT`` serves a WSGI application on loopback.
"""

import importlib
from importlib import metadata
import pathlib
import socketserver
import sys
from wsgiref import simple_server

from rp_weigher.sandbox.nova import offline


class _Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    """Closes each connection after one request, which the scheduler needs.

    Its workers inherit their parent's connection to Placement. If that were
    kept alive they would read each other's answers, and wait for ever.
    """

    daemon_threads = True
    request_queue_size = 128


class _Handler(simple_server.WSGIRequestHandler):
    def log_message(self, *_):
        """The applications log their requests."""


def command(*arguments):
    return [sys.executable, '-m', __name__, *arguments]


def _serve(module, port):
    # The applications parse the command line as their own.
    del sys.argv[1:]
    application = importlib.import_module(module).application
    simple_server.make_server(
        '127.0.0.1', int(port), application, _Server, _Handler
    ).serve_forever()


def _main():
    offline.skip_route_lookup()
    # Nova looks for a compute driver in its own package alone.
    virt = importlib.import_module('nova.virt')
    virt.__path__.append(str(pathlib.Path(__file__).with_name('virt')))
    del sys.argv[0]
    if sys.argv[0] == '--wsgi':
        return _serve(*sys.argv[1:])
    scripts = metadata.entry_points(group='console_scripts')
    return scripts[sys.argv[0]].load()()


if __name__ == '__main__':
    sys.exit(_main())
