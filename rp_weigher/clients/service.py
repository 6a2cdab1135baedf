"""A JSON API, with retries, and errors that never quote a credential."""

from collections.abc import Callable, Iterator, Mapping
import contextlib
from http import HTTPStatus
import re
import socket
from typing import Any

from keystoneauth1 import adapter as ks_adapter
from keystoneauth1 import exceptions as ks_exceptions
import requests
import tenacity

from rp_weigher import exceptions

ATTEMPTS = 4
MAX_DETAIL_LENGTH = 300

Json = dict[str, Any]


class RequestError(exceptions.Error):
    """A request failed. ``status`` is None if nothing answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(re.sub(r'://[^/\s]*@', '://', message))
        self.status = status


class Unavailable(RequestError):
    """The service or Keystone is down or failing; later it may work."""

    # False only if the request cannot have reached the service.
    may_have_arrived = True


class TimedOut(Unavailable):
    """The service took the request, and gave no answer in time."""


class Refused(RequestError):
    """The credentials or the endpoint are wrong; waiting will not help."""


class NotFound(RequestError):
    """There is no such thing, or no longer."""


class Conflict(RequestError):
    """Another writer came first."""


class Service:
    """A JSON API behind a keystoneauth1 adapter. It can serve many threads.

    :param backoff: seconds before the first retry; each wait is twice the
        last, with jitter.
    """

    # What messages call the service.
    name: str
    # As the header OpenStack-API-Version gives it, if the API has them.
    microversion = ''
    page_size = 500
    # Those of which the service's default policy wants one.
    roles = 'admin or service'
    # Sees each object of an answer as it is decoded.
    object_hook: Callable[[dict[str, Any]], Any] | None = None

    def __init__(
        self, adapter: ks_adapter.Adapter, *, backoff: float = 0.25
    ) -> None:
        self._adapter = adapter
        self._backoff = backoff

    def get(self, path: str, params: Mapping[str, Any] | None = None) -> Any:
        """Return the decoded body, or raise a RequestError."""
        return self._retry(self._send, 'GET', path, params=params)

    def _paged(
        self, path: str, key: str, id_key: str = 'id', **params: str
    ) -> Iterator[Json]:
        """Reads up to an empty page.

        Nova gives no "next" link on a page from which it dropped a node
        that has lost its service.
        """
        seen: set[str] = set()
        query = {'limit': self.page_size, **params}
        while page := [
            item
            for item in self.get(path, query)[key]
            if item[id_key] not in seen
        ]:
            yield from page
            seen.update(item[id_key] for item in page)
            query['marker'] = page[-1][id_key]

    def _retry(
        self, call: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> Any:
        # Not keystoneauth's retries: those ask a slow service again, which
        # adds to its load, and send a write again with its stale generation.
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unavailable)
            & tenacity.retry_if_not_exception_type(TimedOut),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(self._backoff)
            + tenacity.wait_random(0, self._backoff),
            reraise=True,
        )(call, *args, **kwargs)

    def _send(self, method: str, path: str, **kwargs: Any) -> Any:
        headers = {'Accept': 'application/json'}
        if self.microversion:
            headers['OpenStack-API-Version'] = self.microversion
        try:
            response = self._adapter.request(
                path, method, headers=headers, raise_exc=False, **kwargs
            )
        except (ks_exceptions.ClientException, ValueError) as error:
            failure = self._explain_failure(error)
            if isinstance(failure, Unavailable):
                failure.may_have_arrived = _may_have_arrived(error)
            raise failure from None
        if not response.ok:
            raise self._explain_status(response, f'{method} {path}')
        if method != 'GET':
            return None
        try:
            return response.json(object_hook=self.object_hook)
        except ValueError:
            raise Unavailable(
                f'the answer from {response.url.partition("?")[0]} is not '
                f'JSON: check that this is the address of {self.name}',
                response.status_code,
            ) from None

    def _explain_failure(self, error: Exception) -> RequestError:
        """Describe a request that never got the service's own answer."""
        # The libraries' own messages for these would quote the token.
        if isinstance(error, ValueError) or isinstance(
            error.__context__, requests.exceptions.InvalidHeader
        ):
            return Refused(
                f'cannot form a request to {self.name}: check the token and '
                f'the addresses for stray characters and line breaks'
            )
        if isinstance(error, ks_exceptions.HttpError):
            status = error.http_status
            if _is_transient(status):
                return Unavailable(f'Keystone is failing (HTTP {status})')
            return Refused(
                f'Keystone refused the credentials for {self.name} (HTTP '
                f'{status}): check auth_url, the user, password and project',
                status,
            )
        if isinstance(
            error,
            ks_exceptions.DiscoveryFailure | ks_exceptions.InvalidResponse,
        ):
            return Unavailable(
                f'cannot reach Keystone to sign in to {self.name}: check '
                f'that it is running, and auth_url'
            )
        if isinstance(error, ks_exceptions.ConnectionError):
            peer = 'Keystone' if _is_sign_in(error) else self.name
            is_slow = isinstance(error.__context__, requests.ReadTimeout)
            return (TimedOut if is_slow else Unavailable)(
                f'cannot reach {peer}: {_describe_connection(error)}'
            )
        if isinstance(error, ks_exceptions.CatalogException):
            return Refused(
                f'no endpoint for {self.name} in the service catalog: check '
                f'the project, region and interface, or set endpoint_override'
            )
        return Refused(
            f'cannot sign in to {self.name}: {_one_line(error)}; check the '
            f'options that auth_type needs'
        )

    def _explain_status(
        self, response: requests.Response, request: str
    ) -> RequestError:
        status = response.status_code
        if status == HTTPStatus.UNAUTHORIZED:
            return Refused(
                f'{self.name} did not accept the credentials (HTTP 401): '
                f'check the user and password, or the token',
                status,
            )
        if status == HTTPStatus.FORBIDDEN:
            return Refused(
                f'{self.name} does not allow {request} (HTTP 403): give '
                f'the user the {self.roles} role',
                status,
            )
        kind = {404: NotFound, 409: Conflict}.get(status, RequestError)
        return (Unavailable if _is_transient(status) else kind)(
            f'{self.name} answered {request} with HTTP {status}: '
            f'{_read_detail(response)}',
            status,
        )


@contextlib.contextmanager
def expecting(sender: str) -> Iterator[None]:
    """For code that takes a service's answers apart."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise Refused(
            f'an answer is not what {sender} sends ({error!r:.200}): check '
            f"the endpoint's address, and that the user has the admin role"
        ) from None
    except NotFound as error:
        raise Refused(f"{error}; check the endpoint's address") from None


def _is_transient(status: int) -> bool:
    return status >= 500 or status == HTTPStatus.TOO_MANY_REQUESTS


def _is_sign_in(error: Exception) -> bool:
    return '/auth/tokens' in str(error)


def _may_have_arrived(error: Exception) -> bool:
    """Not if signing in failed, or no connection was made."""
    return (
        isinstance(error, ks_exceptions.ConnectionError)
        and not _is_sign_in(error)
        and not isinstance(error.__context__, requests.ConnectTimeout)
        and not isinstance(
            _first_cause(error), ConnectionRefusedError | socket.gaierror
        )
    )


def _first_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _one_line(text: object) -> str:
    return ' '.join(str(text).split())[:MAX_DETAIL_LENGTH]


def _describe_connection(error: BaseException) -> str:
    """Give the address and the first cause, without the layers between."""
    address = re.search(r'\w+://[^/\s]+', str(error))
    reason = _one_line(_first_cause(error))
    return f'{address[0].rstrip(":")}: {reason}' if address else reason


def _read_detail(response: requests.Response) -> str:
    """From an error of Prometheus, Aetos, Nova or Placement."""
    try:
        body = response.json()
        return _one_line(
            body.get('error')
            or body.get('error_message', {}).get('faultstring')
            or body.get('badRequest', {}).get('message')
            or body.get('conflictingRequest', {}).get('message')
            or body['errors'][0]['detail']
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        return _one_line(response.reason)
