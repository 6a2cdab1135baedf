"""The ``show-extra-specs`` directive: the keys that the parser accepts."""

from docutils import nodes
from sphinx import application
from sphinx.util import docutils

from rp_weigher.scoring.specs import extra_specs


class ShowExtraSpecs(docutils.SphinxDirective):
    def run(self) -> list[nodes.Node]:
        items = [
            nodes.definition_list_item(
                '',
                nodes.term('', '', nodes.literal(text=key)),
                nodes.definition('', nodes.paragraph(text=text)),
            )
            for key, text in extra_specs.KEYS.items()
        ]
        return [nodes.definition_list('', *items)]


def setup(app: application.Sphinx) -> None:
    app.add_directive('show-extra-specs', ShowExtraSpecs)
