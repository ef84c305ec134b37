"""Stating in a result's XMP that a model has edited it."""

from xml.dom import XMLNS_NAMESPACE, minidom
from xml.parsers.expat import ExpatError

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
IPTC_EXTENSION = "http://iptc.org/std/Iptc4xmpExt/2008-02-29/"
PROPERTY = "DigitalSourceType"
# IPTC's term "Edited using Generative AI", which it defines for inpainting and outpainting.
AI_EDITED = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
EMPTY_PACKET = (
    '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
    f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}"/></x:xmpmeta>'
    '<?xpacket end="w"?>'
).encode()


def _remove_source_type(description: minidom.Element) -> None:
    """XMP allows a property as an attribute or as an element, and only once."""
    if description.hasAttributeNS(IPTC_EXTENSION, PROPERTY):
        description.removeAttributeNS(IPTC_EXTENSION, PROPERTY)
    for child in list(description.childNodes):
        if (child.namespaceURI, child.localName) == (IPTC_EXTENSION, PROPERTY):
            description.removeChild(child)


def marked_as_ai_edited(packet: bytes = EMPTY_PACKET) -> bytes:
    """The packet with its digital source type set, and all else kept. Raises ValueError if it is not XMP."""
    try:
        document = minidom.parseString(packet.rstrip(b"\0").strip())
        root = document.getElementsByTagNameNS(RDF, "RDF")[0]
    except (ExpatError, LookupError) as error:
        raise ValueError("not an XMP packet") from error
    descriptions = [child for child in root.childNodes if isinstance(child, minidom.Element)]
    for description in descriptions:
        _remove_source_type(description)

    subject = descriptions[0].getAttributeNS(RDF, "about") if descriptions else ""  # all must have the same
    ours = document.createElementNS(RDF, "rdf:Description")
    ours.setAttributeNS(XMLNS_NAMESPACE, "xmlns:rdf", RDF)
    ours.setAttributeNS(XMLNS_NAMESPACE, "xmlns:Iptc4xmpExt", IPTC_EXTENSION)
    ours.setAttributeNS(RDF, "rdf:about", subject)
    ours.setAttributeNS(IPTC_EXTENSION, f"Iptc4xmpExt:{PROPERTY}", AI_EDITED)
    root.appendChild(ours)
    return "".join(node.toxml() for node in document.childNodes).encode()
