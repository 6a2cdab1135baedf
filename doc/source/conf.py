import pathlib
import sys

sys.path.insert(0, str(pathlib.Path(__file__).with_name('_ext')))

project = 'rp-weigher'
extensions = [
    'extra_specs',
    'oslo_config.sphinxext',
    'reno.sphinxext',
    'sphinx.ext.autodoc',
]
html_show_copyright = False
html_theme_options = {'page_width': '1100px'}
