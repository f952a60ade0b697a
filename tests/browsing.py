"""Shorthands for driving pages in the browser."""

PHONE = {"width": 375, "height": 700}


def saved_by(page, path):
    """The labels that the report saves."""
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(path)
    return path


def faults_of(page, own):
    """A list that gathers script errors, dialogues, and requests for anything that does not start with `own`."""
    faults = []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda request: request.url.startswith((own, "blob:")) or faults.append(request.url))
    return faults


def fits_a_phone(page):
    usual = page.viewport_size
    page.set_viewport_size(PHONE)
    width = page.evaluate("document.documentElement.scrollWidth")
    page.set_viewport_size(usual)
    return width <= PHONE["width"]
