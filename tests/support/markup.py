"""Compares HTML independently of how it was serialised."""

from html.parser import HTMLParser


class _TokenCollector(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tokens = []

    def handle_starttag(self, tag, attributes):
        self.tokens.append((tag, {name: value or "" for name, value in attributes}))

    def handle_data(self, data):
        self.tokens += data.split()


def parse_html(markup):
    """Return the start tags with their attributes, and the words, in document order."""
    collector = _TokenCollector()
    collector.feed(markup)
    collector.close()
    return collector.tokens
