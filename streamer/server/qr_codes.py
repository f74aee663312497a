"""QR codes of secret links. Each is sent only to the client that requested it."""

from streamer.protocol.messages import Values


def create_qr_code(link: str) -> Values:
    import segno

    return {"link": link, "svg": segno.make_qr(link).svg_inline(light="#fff", omitsize=True)}
