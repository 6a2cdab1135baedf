"""A few made-up rows in the format of each public data set."""

import io
import json
import tarfile

import openpyxl
import xlwt

SAMPLES_A_DAY = 288


def write(directory):
    for each in (_openb, _numa_vms, _azure_vms, _lingjun, _loads, _balcon):
        each(directory)


def _lines(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text('\n'.join([*lines, '']))


def _openb(directory):
    _lines(
        directory / 'openb/openb_node_list_gpu_node.csv',
        'sn,cpu_milli,memory_mib,gpu,model',
        *(f'node-{n},64000,262144,2,{"AB"[n % 2]}' for n in range(8)),
    )
    _lines(
        directory / 'openb/openb_pod_list_default.csv',
        'name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec',
        'plain,2000,4096,0,0,',
        'share,4000,8192,1,500,',
        'whole,8000,16384,1,1000,A',
        'pair,16000,32768,2,1000,A|B',
    )


def _numa_vms(directory):
    (directory := directory / 'numa_vms').mkdir()
    # CPUs, GiB, NUMA nodes, the group's strategy, the group, and its domain.
    servers = [
        (4, 8, 1, 'anti-affinity', 1, 0),
        (8, 16, 1, 'fault_domain', 2, 0),
        (16, 32, 2, 'none', 3, 0),
    ]
    for stem, rows in {
        'PM_res': [(64, 128, 64, 128)] * 10,
        'VM_data_C1': servers * 4,
    }.items():
        book = openpyxl.Workbook()
        for row in [['heading'] * len(rows[0]), *rows]:
            book.active.append(row)
        book.save(directory / f'{stem}.xlsx')
    book = xlwt.Workbook()
    sheet = book.add_sheet('hosts')
    for row, rack in enumerate(['rack', *range(8)]):
        sheet.write(row, 1, rack)
    book.save(directory / 'topology_provider.xls')


def _azure_vms(directory):
    """The benchmark keeps one batch in 32."""
    directory, times = directory / 'azure_vms', range(0, 30_000, 300)
    _lines(directory / 'flav_map.txt', '2,3.5 a', '8,14 b')
    _lines(directory / 'v1.interval_map.txt', '0 0', '300 1', '600 1')
    _lines(directory / 'v1.dev.txt', *(f'{t} a,b,|,b,|' for t in times))
    _lines(
        directory / 'v1.dev.c2100000.txt',
        *(f'{t} U0,U1,|,C1,|' for t in times),
    )


def _lingjun(directory):
    _lines(
        directory / 'lingjun/topo.csv',
        'ip,DSW,PSW,ASW',
        *(f'{n},core,pod{n // 8},switch{n // 4}' for n in range(16)),
    )


def _loads(directory):
    for name, members in {
        'GCD_VMs.tar.gz': ['vm_1_1', 'vm_2_1'],
        'planetlab-2011-03.tar.gz': ['day/one', 'day/two'],
    }.items():
        with tarfile.open(directory / name, 'w:gz') as archive:
            for number, member in enumerate(members):
                uses = (
                    40 + (n + 9 * number) % 50 for n in range(SAMPLES_A_DAY)
                )
                text = ''.join(f'{use} 10\n' for use in uses).encode()
                entry = tarfile.TarInfo(member)
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text))


def _balcon(directory):
    instance = {
        'hosts': [{'cpu': 8, 'mem': 8192}] * 3,
        'vms': [{'cpu': 2, 'mem': 2048}] * 3,
        'mapping': [0, 1, 2],
    }
    (directory / 'tiny.json').write_text(json.dumps(instance))
