"""Sanitises the documents that monitors render, since any client of the broker could send one."""

import re

import nh3

from streamer.protocol.codec import DecodeError, from_object, parse_object, to_json
from streamer.reports.document import JSON, Document
from streamer.reports.handover import Handover
from streamer.reports.responses import ResponseData
from streamer.reports.ward import BedSummary

_HTML_FIELDS = {"/timeline": ("chart", "log"), "/summary": ("section",)}
_DOCUMENT_TYPES = {"/summary": BedSummary, "/handover": Handover, "/responses": ResponseData}
_EXPORT_TYPES = re.compile(r"text/(csv|tab-separated-values)|application/(jsonl|vnd\.[a-z.-]+)")
_EXTRA_TAGS = (
    "meter section tfoot svg defs g title text tspan pattern path line polygon polyline rect circle"
)
_ATTRIBUTES = (
    "class id role scope colspan rowspan title lang datetime open value min max viewBox "
    "patternUnits preserveAspectRatio transform d points x y x1 y1 x2 y2 cx cy r width height"
)
# No allowed attribute holds a URL, so the markup cannot run, load, send or redirect anything.
_CLEANER = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS | {*_EXTRA_TAGS.split()},
    attributes={"*": {*_ATTRIBUTES.split()}},
    generic_attribute_prefixes={"aria-", "data-"},
)


def sanitize_document(path: str, document: Document) -> Document:
    """Return `document` with inert HTML. Raise DecodeError if it is not of the type for `path`."""
    if path == "/export":
        if not _EXPORT_TYPES.fullmatch(document.media_type):
            raise DecodeError(f"{document.media_type} is not the media type of an export")
        return document
    fields = dict(parse_object(document.body))
    for name in _HTML_FIELDS.get(path, ()):
        if not isinstance(markup := fields.get(name), str):
            raise DecodeError(f"{name} must be a string")
        fields[name] = _CLEANER.clean(markup)
    if path in _DOCUMENT_TYPES:
        from_object(_DOCUMENT_TYPES[path], fields)
    return Document(JSON, to_json(fields).encode())
