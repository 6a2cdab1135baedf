"""What every HTML report shares: its template, and the look of its charts."""

import base64
from collections.abc import Iterator
import contextlib
import io
from typing import Any
import warnings

import jinja2
import matplotlib
from matplotlib import rcsetup
from matplotlib.figure import Figure

# Stock Nova is grey; the others are safe for colour-blind readers.
COLOURS = ('#7f7f7f', '#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00')

_STYLE = {
    'text.parse_math': False,
    'svg.hashsalt': 'rp-weigher',
    'figure.constrained_layout.h_pad': 0.1,
    'axes.titlesize': 11,
    'axes.spines.top': False,
    'axes.spines.right': False,
    'axes.prop_cycle': rcsetup.cycler(color=COLOURS),
}


def render(template: str, **values: Any) -> str:
    """``template`` is a path within the package. Every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader('rp_weigher', '.'),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    text: str = environment.get_template(template).render(**values)
    return text


@contextlib.contextmanager
def drawing() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings('ignore', 'Glyph')
        yield


def image(figure: Figure) -> str:
    """In an img, nothing inside the picture can act on the page."""
    picture = io.BytesIO()
    figure.savefig(picture, format='svg', metadata={'Date': None})
    data = base64.b64encode(picture.getvalue()).decode()
    return f'data:image/svg+xml;base64,{data}'
