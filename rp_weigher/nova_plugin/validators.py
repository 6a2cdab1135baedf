"""Teaches nova-api our extra specs.

nova-api does not start if importing this module, or ``register``, raises.
"""

from typing import Any

from nova import exception
from nova.api.validation.extra_specs import base
from nova.api.validation.extra_specs import traits as nova_traits

from rp_weigher import exceptions
from rp_weigher.scoring.specs import extra_specs

# Nova takes a key's namespace from before the first colon of its pattern, so
# these must hold none.
_GROUP = {'name': 'group', 'pattern': r'([a-zA-Z0-9_-]{1,64})?'}
_DOTTED_GROUP = {'name': 'group', 'pattern': r'[\w-]*\.[\w.-]*'}
_REST = {'name': 'rest', 'pattern': r'[\s\S]*'}


class _Ours(base.ExtraSpecValidator):  # type: ignore[misc]
    """Accepts exactly what the scheduler can read."""

    def validate(self, name: str, value: str) -> None:
        try:
            extra_specs.validate(name, value)
        except exceptions.SpecError as error:
            raise exception.ValidationError(
                f'Validation failed; {error}.'
            ) from None


class _Refused(base.ExtraSpecValidator):  # type: ignore[misc]
    """A key that looks useful, but would lose the server its devices."""

    def validate(self, name: str, value: str) -> None:
        raise exception.ValidationError(
            f'Validation failed; Nova ignores {name!r}, and would boot the '
            f'server without it. {self.description}'
        )


def register() -> list[Any]:
    # Replacing Nova's trait validators would work only if we loaded last.
    for validator in nova_traits.register():
        allowed = validator.value.get('enum', extra_specs.SOFT_VALUES)
        if missing := [v for v in extra_specs.SOFT_VALUES if v not in allowed]:
            validator.value['enum'] = [*allowed, *missing]

    text = {'type': str}
    nesting = (
        'To nest groups, join suffixes with "_" and give the parent a policy: '
        'resources1=..., resources1_1=..., rp_weigher:group_policy1=isolate.'
    )
    return [
        _Ours(
            name=extra_specs.NAMESPACE + '{rest}',
            description='Affinity rules, trait weights and tolerations.',
            value=text,
            parameters=[_REST],
        ),
        base.ExtraSpecValidator(
            name='trait{group}:PRESSURE_{kind}',
            description='Prefer or avoid hosts that are under pressure.',
            value={'type': str, 'enum': list(extra_specs.SOFT_VALUES)},
            parameters=[_GROUP, {'name': 'kind', 'pattern': '[A-Z0-9_]+'}],
        ),
        *(
            _Refused(
                name=prefix + '{group}:{rest}',
                description=nesting,
                value=text,
                parameters=[_DOTTED_GROUP, _REST],
            )
            for prefix in ('resources', 'trait')
        ),
        _Refused(
            name=r'accel:device_profile[.]{rest}',
            description=(
                'To tie a device to a guest NUMA node, set '
                'accel:device_profile=<name> and '
                'rp_weigher:require=guest_node(accel.0)=<node>.'
            ),
            value=text,
            parameters=[_REST],
        ),
    ]
