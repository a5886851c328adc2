"""Small PDFs, written out by hand."""

import zlib

FONT = b"/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"


def stream(content, entries=b""):
    packed = zlib.compress(content)
    return b"<<%s/Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (
        entries,
        len(packed),
        packed,
    )


def pdf(*lines, info=b"", trailer=b"", content=None, more=()):
    """`more` are further objects, from number 6, which the page can draw as /X."""
    shown = b"".join(b"(%s) '" % line.encode() for line in lines)
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R"
        b"/Resources<<%s/XObject<</X 6 0 R>>>>>>" % FONT,
        stream(content or b"BT /F 10 Tf 14 TL 50 750 Td %s ET" % shown),
        b"<<%s>>" % info,
        *more,
    ]
    body, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, text in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, text)
    size = len(objects) + 1
    end = b"trailer<</Size %d/Root 1 0 R/Info 5 0 R%s>>\nstartxref\n%d\n%%%%EOF\n"
    return body + b"xref\n0 %d\n" % size + table + end % (size, trailer, len(body))


def encrypted():
    key = b"<%s>" % (b"ab" * 32)
    return pdf(
        "Secret",
        trailer=b"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O%s/U%s>>" % (key, key),
    )


def scanned():
    image = b"/Subtype/Image/Width 1/Height 1/ColorSpace/DeviceGray/BitsPerComponent 8"
    return pdf(content=b"600 0 0 800 0 0 cm /X Do", more=[stream(b"\x80", image)])


def slow():
    """Each form draws the next one many times."""
    entries = b"/Subtype/Form/BBox[0 0 9 9]/Resources<</XObject<</X %d 0 R>>>>"
    forms = [stream(b"/X Do " * 50, entries % number) for number in (7, 8)]
    return pdf(content=b"/X Do", more=[*forms, stream(b"q Q " * 500_000, entries % 5)])
