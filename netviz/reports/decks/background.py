"""The colour of a template's slides, which its pictures take on."""

from colorsys import hls_to_rgb, rgb_to_hls
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.colors import to_hex, to_rgb
from PIL import Image
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml import parse_xml

WHITE = (1.0, 1.0, 1.0)
_COLOURS = ".//a:srgbClr | .//a:schemeClr | .//a:sysClr | .//a:prstClr"


def background_colour(layout: Any) -> str:
    """The colour behind a layout's slides. For a gradient or a picture, it is a middling one."""
    for owner in (layout, layout.slide_master):
        for background in owner.element.xpath("p:cSld/p:bg"):
            for link in background.xpath(".//a:blip/@r:embed"):
                with (
                    suppress(OSError, KeyError, Image.DecompressionBombError),
                    Image.open(BytesIO(owner.part.related_part(link).blob)) as image,
                ):
                    pixels = np.asarray(image.convert("RGB").resize((32, 32))) / 255
                    return to_hex(tuple(np.median(pixels, (0, 1))))
            colours = [_colour(element, layout) for element in background.xpath(_COLOURS)]
            red, green, blue = np.mean(colours or [WHITE], axis=0)
            return to_hex((red, green, blue))
    return to_hex(_scheme_colour("bg1", layout))


def _colour(element: Any, layout: Any) -> tuple[float, float, float]:
    kind = element.tag.rpartition("}")[2]
    value = element.get("lastClr") or element.get("val")
    try:
        if kind == "schemeClr":
            rgb = _scheme_colour(value, layout)
        else:
            rgb = to_rgb(value if kind == "prstClr" else f"#{value}")
    except ValueError:
        return WHITE
    changes = {child.tag.rpartition("}")[2]: child.get("val", "") for child in element}
    times = int(changes.get("lumMod", 100_000)) / 100_000
    plus = int(changes.get("lumOff", 0)) / 100_000
    hue, light, saturation = rgb_to_hls(*rgb)
    return hls_to_rgb(hue, min(1, max(0, light * times + plus)), saturation)


def _scheme_colour(name: str, layout: Any) -> tuple[float, float, float]:
    master = layout.slide_master
    [roles, *_] = layout.element.xpath(".//a:overrideClrMapping") + master.element.xpath("p:clrMap")
    theme = parse_xml(master.part.part_related_by(RELATIONSHIP_TYPE.THEME).blob)
    found = theme.find(f".//{{*}}clrScheme/{{*}}{roles.get(name, name)}/*")
    return WHITE if found is None else _colour(found, layout)
