"""What a server's task means for its evacuation, which Nova does not ask."""

# These ended with the host, and left the server where and what it was. After
# any other it may be deleted, or running on another host already.
_LOCAL = (
    'reboot',
    'powering-',
    'image_',
    'pausing',
    'suspending',
    'updating_password',
)


def allows_evacuation(task: str | None) -> bool:
    return not task or task.startswith(_LOCAL)
