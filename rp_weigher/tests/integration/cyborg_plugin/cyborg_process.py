"""Runs Cyborg's real API, conductor and agent for the tests.

Cyborg and Nova define clashing options on oslo.config's global object, so
they cannot share a process. Run as ``python -m`` with a configuration file,
this prints its API's port, then answers one command a line until end of input.
"""

import json
import logging
import socketserver
import sys
import threading
import traceback
from wsgiref import simple_server

from rp_weigher.sandbox.nova import offline


class _Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True


class _QuietHandler(simple_server.WSGIRequestHandler):
    def log_message(self, *args):
        pass


def serve(app=None):
    server = simple_server.make_server(
        '127.0.0.1', 0, app, _Server, _QuietHandler
    )
    threading.Thread(
        target=server.serve_forever, args=[0.05], daemon=True
    ).start()
    return server


def with_headers(app, **headers):
    """Stand in for Keystone's middleware."""

    def authenticated(environ, start_response):
        environ.update({f'HTTP_{k}': v for k, v in headers.items()})
        return app(environ, start_response)

    return authenticated


class _Cyborg(logging.Handler):
    def __init__(self, config_file):
        super().__init__(logging.WARNING)
        offline.skip_route_lookup()
        import cyborg.cmd  # noqa: F401 (picks the threading backend)

        # isort: split
        from cyborg.api import app
        from cyborg.common import service

        service.prepare_service(['cyborg', '--config-file', config_file])
        service.RPCService(
            'cyborg.conductor.manager', 'ConductorManager', 'cyborg-conductor'
        ).start()
        self.api = with_headers(
            app.setup_app(),
            X_USER_ID='nova',
            X_PROJECT_ID='5e' * 16,
            X_ROLES='admin,member,reader,service',
            X_SERVICE_ROLES='service',
        )
        self.agent = None
        self.warnings = []
        logging.getLogger('rp_weigher').addHandler(self)

    def emit(self, record):
        self.warnings.append(record.getMessage())

    def empty_database(self):
        from cyborg.db.sqlalchemy import api
        from cyborg.db.sqlalchemy import models

        engine = api.main_context_manager.writer.get_engine()
        with engine.begin() as connection:
            models.Base.metadata.create_all(connection)
            for table in reversed(models.Base.metadata.sorted_tables):
                connection.execute(table.delete())

    def start_agent(self):
        from cyborg.agent import manager
        from cyborg.conf import CONF

        CONF.reload_config_files()
        self.agent = manager.AgentManager('cyborg-agent')

    def report(self):
        from cyborg import context

        from rp_weigher.cyborg_plugin import driver

        self.agent.update_available_resource(context.get_admin_context())
        for thread in threading.enumerate():
            if thread.name == driver.LOCK_THREAD:
                thread.join()

    def report_first_driver(self):
        del self.agent._rt.acc_drivers[1:]
        self.report()


def main(config_file):
    answers, sys.stdout = sys.stdout, sys.stderr
    cyborg = _Cyborg(config_file)
    print(serve(cyborg.api).server_port, file=answers, flush=True)
    for command in sys.stdin:
        cyborg.warnings = []
        error = None
        try:
            getattr(cyborg, command.strip())()
        except Exception:
            error = traceback.format_exc()
        print(json.dumps([error, cyborg.warnings]), file=answers, flush=True)


if __name__ == '__main__':
    main(sys.argv[1])
