import json
import subprocess
import sys


def run_demo(tmp_path, before=''):
    code = f'{before}from rp_weigher.cli import main; exit(main.main())'
    return subprocess.run(
        [sys.executable, '-c', code, 'demo', '-f', 'json'],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )


def test_the_plugin_chooses_better_in_every_row(tmp_path):
    result = run_demo(tmp_path)
    assert (result.returncode, result.stderr) == (0, '')
    assert [
        (row['Stock Nova'], sorted(row['rp-weigher'].split()))
        for row in json.loads(result.stdout)
    ] == [
        ('gpu-1', ['plain-1']),
        ('hdd-1', ['ssd-1']),
        ('busy-1', ['calm-1']),
        ('NoValidHost', ['gpu-1-card0', 'gpu-1-card1']),
        ('far-1', ['near-1']),
        ('a-1\nb-1', ['a-1', 'a-2']),
    ]


def test_without_nova_it_says_what_to_install(tmp_path):
    result = run_demo(tmp_path, 'import sys; sys.modules["nova"] = None; ')
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert 'install the "sim" extra' in line
