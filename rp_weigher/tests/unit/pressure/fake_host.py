"""Writes the kernel's files, for a host with a chosen load."""

COUNTERS = [
    f'{direction}_{name}'
    for direction in ('rx', 'tx')
    for name in ('bytes', 'packets', 'dropped')
]


def write_psi(directory, cpu=0, memory=0, io=0):
    """A value of None leaves that file out."""
    directory.mkdir(exist_ok=True)
    for name, value in (('cpu', cpu), ('memory', memory), ('io', io)):
        if value is None:
            (directory / name).unlink(missing_ok=True)
            continue
        # A running agent must never see half a file.
        draft = directory / 'draft'
        draft.write_text(
            f'some avg10={value:.2f} avg60={value:.2f} avg300={value:.2f} '
            f'total=1234\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=0\n'
        )
        draft.replace(directory / name)


def write_link(directory, name, speed=1000, physical=True, **counters):
    link = directory / name
    (link / 'statistics').mkdir(parents=True, exist_ok=True)
    if physical:
        (link / 'device').mkdir(exist_ok=True)
    if speed is not None:
        (link / 'speed').write_text(f'{speed}\n')
    for counter, value in (dict.fromkeys(COUNTERS, 0) | counters).items():
        (link / 'statistics' / counter).write_text(f'{value}\n')


def write_stat(directory, seconds, busy):
    """``busy`` are each CPU's ticks, all spent in a guest. Half of the rest
    were spent waiting for I/O.
    """
    lines = ['cpu  1 1 1 1 1 1 1 1 1 1']
    for cpu, ticks in enumerate(busy):
        rest = (100 * seconds - ticks) // 2
        lines.append(f'cpu{cpu} {ticks} 0 0 {rest} {rest} 0 0 0 {ticks} 0')
    (directory / 'stat').write_text('\n'.join([*lines, 'ctxt 5', '']))


def write_disks(directory, busy_ms=0, nfs_calls=0):
    line = f' 259 0 nvme0n1 9 0 9 9 9 0 9 9 0 {busy_ms} 9 0 0 0 0 0 0\n'
    (directory / 'diskstats').write_text(line)
    (directory / 'net/rpc').mkdir(parents=True, exist_ok=True)
    (directory / 'net/rpc/nfs').write_text(f'net 0 0\nrpc {nfs_calls} 0 0\n')
